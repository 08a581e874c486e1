/* Lets clean-up attributes run when a C++ exception passes through a hook, without linking
 * libgcc_s.
 *
 * Code built with -fexceptions refers to these two functions. They are only called while an
 * exception is in flight, and then the unwinder that has the real ones is already loaded. */
#include <dlfcn.h>
#include <unwind.h>

#include "target/probes/interpose/hook.h"

static void *unwinder_function(const char *name)
{
    void *function = real_dlsym(RTLD_DEFAULT, name);
    void *unwinder = function ? NULL : dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return unwinder ? real_dlsym(unwinder, name) : function;
}

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                struct _Unwind_Exception *exception,
                                struct _Unwind_Context *context) __asm__("__gcc_personality_v0");
void resume(struct _Unwind_Exception *exception) __asm__("_Unwind_Resume");

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                struct _Unwind_Exception *exception,
                                struct _Unwind_Context *context)
{
    __typeof__(personality) *real = unwinder_function("__gcc_personality_v0");
    if (!real || !unwinder_function("_Unwind_Resume"))
        return _URC_CONTINUE_UNWIND;
    return real(version, actions, class, exception, context);
}

void resume(struct _Unwind_Exception *exception)
{
    ((__typeof__(resume) *)unwinder_function("_Unwind_Resume"))(exception);
}
