"""Plans a run from a seed, keeps its own count, and as a script plays the run on the toy engine.

random_runs.py SEED [FACTOR]    # FACTOR scales one layer of one request
"""

import os
import random
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field

import engine
from engine import AUTO, DECODE, PREFILL


@dataclass(frozen=True)
class Description:
    name: str
    layers: int
    role: str = "main"
    samples: bool = True


DRAFT, ENCODER = Description("draft", 1, "draft"), Description("encoder", 2, "encoder")


@dataclass
class Piece:
    """A request's part of one pass, and the tokens that are sampled after it."""

    phase: int
    position: int
    tokens: list
    sampled: list = field(default_factory=list)
    has_image: bool = False


@dataclass(eq=False)
class Asked:
    rank: int
    model: Description
    prompt: list
    cached: int
    pieces: list = field(default_factory=list)
    ending: str = None

    def generated(self):
        return [token for piece in self.pieces for token in piece.sampled]

    def computed(self, phase):
        return sum(len(piece.tokens) for piece in self.pieces if piece.phase == phase)


@dataclass
class Lane:
    """A thread. Each of its passes is a list of (slot, request, piece)."""

    rank: int
    model: Description
    passes: list
    samples_elsewhere: bool


def plan_request(chance, rank, model, cache):
    """Leaves in `cache` what the slot holds afterwards."""
    cached = chance.choice([0, len(cache), chance.randint(0, len(cache))])
    fresh = [chance.randrange(1, engine.VOCABULARY) for _ in range(chance.randint(1, 9))]
    asked = Asked(rank, model, cache[:cached] + fresh, cached)
    width = chance.randint(2, 9)
    for start in range(0, len(fresh), width):
        tokens = fresh[start : start + width]
        asked.pieces.append(Piece(PREFILL, cached + start, tokens, has_image=chance.random() < 0.2))
    if chance.random() < 0.2:
        del asked.pieces[chance.randint(1, len(asked.pieces)) :]
        cache[:] = asked.prompt[: cached + asked.computed(PREFILL)]
        asked.ending = "cancelled"
        return asked

    cache[:] = asked.prompt
    answer = [chance.randrange(1, engine.VOCABULARY)]
    for _ in range(chance.randint(0, 5)):
        asked.pieces[-1].sampled = answer if model.samples else []
        # A draft's tokens are right up to some point, after which the model's own choice follows.
        drafted = chance.choice([0, 0, 3]) if model.samples else 0
        tokens = [answer[-1], *chance.sample(range(1, 500), drafted)]
        asked.pieces.append(Piece(DECODE, len(cache), tokens))
        kept = chance.randint(1, len(tokens))
        cache += tokens[:kept]
        answer = [*tokens[1:kept], chance.randrange(500, engine.VOCABULARY)]
    asked.pieces[-1].sampled = answer if model.samples else []
    # With one pass and no token, only the engine can say that the next prompt is another request.
    says_nothing = [None] * 3 if model.samples or asked.computed(DECODE) else []
    asked.ending = chance.choice(["stop", "limit", "cancelled", *says_nothing])
    return asked


def plan_lane(chance, rank, model):
    queues = []
    for slot in range(chance.randint(1, 3)):
        cache = []
        asked = [plan_request(chance, rank, model, cache) for _ in range(chance.randint(1, 3))]
        queues.append([(slot, each, piece) for each in asked for piece in each.pieces])
    passes = []
    while queues := [queue for queue in queues if queue]:
        chosen = chance.sample(queues, chance.randint(1, len(queues)))
        passes.append([queue.pop(0) for queue in chosen])
    return Lane(rank, model, passes, chance.random() < 0.4)


class Plan:
    def __init__(self, seed):
        chance = random.Random(seed)
        models = [
            Description(f"model{number}", chance.randint(2, 4), samples=chance.random() < 0.75)
            for number in range(chance.randint(1, 3))
        ]
        self.ranks = range(chance.randint(1, 3))
        self.lanes = [
            plan_lane(chance, rank, chance.choice(models))
            for rank in self.ranks
            for _ in range(chance.randint(1, 3))
        ]
        parts = [part for lane in self.lanes for parts in lane.passes for part in parts]
        self.requests = list(dict.fromkeys(asked for _, asked, _ in parts))
        _, self.faulty_request, self.faulty_piece = chance.choice(parts)
        self.faulty_layer = chance.randrange(self.faulty_request.model.layers)

    def passes(self, holds=lambda _: True):
        """How many passes each model makes for the requests that `holds`."""
        counts = Counter()
        for lane in self.lanes:
            for parts in lane.passes:
                pieces = [piece for _, asked, piece in parts if holds(asked)]
                counts[lane.model] += bool(pieces)
                counts[ENCODER] += sum(piece.has_image for piece in pieces)
                counts[DRAFT] += sum(map(has_draft, pieces))
        return +counts


def has_draft(piece):
    return piece.phase == DECODE and len(piece.tokens) > 1


def play_pass(plan, lane, planned, models, slots, factor):
    parts, images = [], []
    for slot, asked, piece in planned:
        request = slots[slot]
        if piece is asked.pieces[0]:
            request.tokenized(asked.prompt)
        if has_draft(piece):
            models[DRAFT].compute([engine.Part(request, piece.tokens[:1], piece.position)])
        if piece.has_image:
            images.append(engine.Part(request, [0] * 4, 0))
        is_plain = lane.model.samples and piece.phase == DECODE and not has_draft(piece)
        fault = (plan.faulty_layer, factor) if piece is plan.faulty_piece else None
        phase = AUTO if is_plain else piece.phase
        parts.append(engine.Part(request, piece.tokens, piece.position, phase, fault))
    models[lane.model].compute(parts, lambda: [models[ENCODER].compute([part]) for part in images])


def finish_pass(planned, slots):
    for slot, asked, piece in planned:
        for token in piece.sampled:
            slots[slot].sample(token)
        if piece is asked.pieces[-1] and asked.ending:
            slots[slot].end(asked.ending)


def play_lane(plan, lane, models, factor):
    slots = [engine.Request(models[lane.model]) for _ in range(3)]
    for planned in lane.passes:
        play_pass(plan, lane, planned, models, slots, factor)
        if lane.samples_elsewhere:
            engine.on_another_thread(finish_pass, planned, slots)
        else:
            finish_pass(planned, slots)
    for request in slots:
        request.free()


def play_rank(plan, rank, factor):
    engine.library().sonde_set_rank(rank)
    lanes = [lane for lane in plan.lanes if lane.rank == rank]
    models = {
        about: engine.Model(about.name, about.layers, about.role)
        for about in dict.fromkeys([DRAFT, ENCODER, *(lane.model for lane in lanes)])
    }
    threads = [
        threading.Thread(target=play_lane, args=(plan, lane, models, factor)) for lane in lanes
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def main(seed, factor="1"):
    sys.setswitchinterval(1e-5)
    plan = Plan(int(seed))
    for rank in plan.ranks:
        if os.fork() == 0:
            play_rank(plan, rank, float(factor))
            sys.exit()
    for _ in plan.ranks:
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
