"""Wraps functions of torch and transformers, unseen by the program and by its compiler."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from sonde._library import notice, recorder
from sonde.torch._thread import thread

Function = Callable[..., Any]
# Takes a call's result and its exception. What it returns, unless None, replaces the result.
End = Callable[[Any, BaseException | None], Any]
# Takes a call's arguments. Returns None if the call is of no interest.
Begin = Callable[[tuple[Any, ...], dict[str, Any]], End | None]

# True in the code that torch.compile() makes of a wrapper, which thus has nothing of Sonde in it.
is_compiling = torch.compiler.is_dynamo_compiling

# What an owner itself had under a name, if anything, and what it has now.
_patches: dict[tuple[Any, str], tuple[Any, Any]] = {}


def uncompiled(function: Function, *, with_callees: bool = False) -> Function:
    """Keeps torch.compile() from taking a call of it for a function to compile."""
    frames: Any = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip, usual = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        strategy = frames._FrameExecStrategy(skip, skip if with_callees else usual)
        frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        frames.skip_code(function.__code__)
    return function


def tell_of_failure(subject: str, error: Exception) -> None:
    notice(
        "unwatched-model",
        f"{subject} is not watched: {error!r}.",
        "It ran as usual, but the report lacks it from then on. Please report this.",
    )


def _attempt(function: Function, *arguments: Any) -> Any:
    """The program must run on, whatever Sonde makes of it."""
    try:
        return function(*arguments)
    except Exception as error:  # noqa: BLE001
        tell_of_failure("A part of the program", error)
        return None


attempt = uncompiled(_attempt, with_callees=True)


def _leave_traceback(error: BaseException) -> None:
    """Takes the handler's own frame out. From Python 3.11 on, a bare `raise` keeps it so."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


leave_traceback = uncompiled(_leave_traceback)


def intercepted(begin: Begin, original: Function) -> Function:
    def call(*arguments: Any, **named: Any) -> Any:
        if is_compiling():
            return original(*arguments, **named)
        end = attempt(begin, arguments, named) if recorder().active else None
        try:
            result = original(*arguments, **named)
        except BaseException as error:
            traceback = error.__traceback__
            if end:
                attempt(end, None, error)
            error.__traceback__ = traceback
            leave_traceback(error)
            raise
        replacement = attempt(end, result, None) if end else None
        return result if replacement is None else replacement

    return uncompiled(call)


def tracking_modules(begin: Begin, original: Function) -> Function:
    """For Module.__call__. Inside a pass it only tells the probe which module runs."""
    outermost = intercepted(begin, original)

    def call(module: Any, /, *arguments: Any, **named: Any) -> Any:
        if is_compiling():
            return original(module, *arguments, **named)
        place = thread.place
        outer, own = 0, id(module)
        try:
            if place is None or own in thread.noted:
                place = None
                return outermost(module, *arguments, **named)
            outer = place.module
            place.module = own
            return original(module, *arguments, **named)
        except BaseException as error:
            leave_traceback(error)
            raise
        finally:
            if place is not None:
                place.module = outer

    return uncompiled(call)


def patch(owner: Any, name: str, begin: Begin, wrap: Function = intercepted) -> None:
    """`owner` is a class, a module, or the name of a module that may not be loaded."""
    owner = sys.modules.get(owner) if isinstance(owner, str) else owner
    if (owner, name) in _patches or not hasattr(owner, name):
        return
    own = vars(owner).get(name)
    is_of_class = isinstance(own, classmethod)
    original = own.__func__ if is_of_class else getattr(owner, name)
    wrapper: Any = functools.wraps(original)(wrap(begin, original))
    _patches[owner, name] = (own, classmethod(wrapper) if is_of_class else wrapper)
    setattr(owner, name, _patches[owner, name][1])


def unpatch() -> None:
    """A patch that another library has wrapped since must stay, and does nothing."""
    for (owner, name), (own, wrapper) in list(_patches.items()):
        if vars(owner).get(name) is not wrapper:
            continue
        del _patches[owner, name]
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)
