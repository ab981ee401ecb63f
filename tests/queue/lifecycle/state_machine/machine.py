"""Random steps, each taken by both the real code and the model, which must then agree.

A runner's work is cut into the steps between which it can freeze: claim, merge, run and record.
They take turns on one connection, so races inside a transaction are left to `tests/faults`.

To cover a new feature, give `KINDS` a handler that uses it, `Model` its rule, and `Machine` a
`@step` or a `check_` method. Every field of the model's `Job` that is also a column is compared.
"""

import itertools
import json
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import astuple, dataclass, field, fields
from unittest import mock

import pytest

from porch_django import models
from porch_django.db import dialects
from porch_django.jobs import Batch, Concurrency, GiveUp, Snooze, discard, job
from porch_django.models import Job, KeptResult, Limit
from porch_django.queue.batches import counts, settling
from porch_django.queue.claims import Outcome
from porch_django.queue.lifecycle import actions, finish, merge, recover
from porch_django.queue.lifecycle import claim as claiming
from porch_django.support import clock
from tests.app.models import Note
from tests.queue import helpers
from tests.queue.lifecycle.state_machine import model

DAY = 24 * 3600
# Longer than any wait that porch sets itself, so that a run does not depend on the machine's speed.
STEP_SECONDS = 10
LIMIT = 2
KINDS = {
    "plain": {},
    "kept": {"keep": True},
    "atomic": {"atomic": True},
    "unique": {"unique": "{key}"},
    "limited": {"unique": "{key}", "concurrency": Concurrency(LIMIT)},
}
RAISES = {"succeed": None, "fail": OSError, "give up": GiveUp, "snooze": lambda: Snooze(DAY)}
COLUMNS = [f.name for f in fields(model.Job) if hasattr(Job, f.name)]
STEPS = []
ON_FAILURE = "on-failure"  # A kind whose queue is paused, so that its rows are a record.
CALLBACK = "callback"  # Another, for batches.


def step(weight, on=lambda machine: [None]):
    """Make a method a step. It is given one of the things that `on` lists, if there is any."""

    def register(method):
        STEPS.append((method, weight, on))
        return method

    return register


def awake(having=None):
    return lambda machine: [
        runner
        for runner in machine.runners
        if not runner.frozen and (having is None or getattr(runner, having))
    ]


def frozen(machine):
    return [runner for runner in machine.runners if runner.frozen]


def jobs(*states):
    return lambda machine: machine.model.in_state(*states)


def batches(machine):
    return list(machine.model.batches.values())[-3:]


@dataclass(repr=False)
class Runner:
    """What a runner has in memory. Each list is of pairs: the real thing, and the model's."""

    id: int
    frozen: bool = False
    unmerged: list = field(default_factory=list)
    ready: list = field(default_factory=list)
    unrecorded: list = field(default_factory=list)

    def __repr__(self):
        return f"runner {self.id}"

    def restart(self):
        self.frozen, self.unmerged, self.ready, self.unrecorded = False, [], [], []


class Machine:
    def __init__(self):
        self.db = dialects.current()
        self.on_failure = job(ON_FAILURE, queue=ON_FAILURE)(lambda number, key: None)
        self.callback = job(CALLBACK, queue=ON_FAILURE)(lambda number, state: None)
        actions.pause(ON_FAILURE)
        self.handlers = {kind: self._handler(kind, options) for kind, options in KINDS.items()}
        self.calls, self.finals = [], []

    def _handler(self, kind, options):
        shared = {"max_attempts": model.MAX_ATTEMPTS, "backoff": DAY, "on_failure": self.on_failure}

        @job(kind, **shared, **options)
        def handler(number, key):
            self.calls.append(number)
            if options.get("atomic"):
                Note.objects.create(text=number)
            if error := RAISES[self.handler_does]:
                raise error()

        return handler

    def on_job_failed(self, final, **kwargs):
        self.finals.append(final)

    def play(self, seed, steps):
        for table in (Job, KeptResult, Limit, Note, models.Batch, models.BatchCount):
            table.objects.all().delete()
        self.random, self.model, self.trace = random.Random(seed), model.Model(), []
        self.numbers = itertools.count()
        self.runners = [Runner(n) for n in (1, 2, 3)]
        # Each seed leans its own way, which reaches corners that an even mix seldom does.
        self.kinds = self.random.sample(list(KINDS), self.random.choice([1, 1, 2, len(KINDS)]))
        self.member_kinds = [kind for kind in self.kinds if "unique" not in KINDS[kind]]
        self.weights = {method: weight * self.random.choice([1, 3]) for method, weight, _ in STEPS}
        try:
            with clock.shifted(0):
                for _ in range(steps):
                    self._take_a_step()
                self._finish_everything()
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}:", *self.trace]))
            raise

    def _take_a_step(self):
        possible = {method: subjects for method, _, on in STEPS if (subjects := on(self))}
        [method] = self.random.choices(list(possible), [self.weights[m] for m in possible])
        self._take(method, self.random.choice(possible[method]))

    def _take(self, method, subject):
        self.trace.append(f"{method.__name__} {subject or ''}")
        clock.shift_ms += STEP_SECONDS * 1000
        method(self, subject)
        self.check_rows()
        self.check_limit()
        self.check_batches()

    def _choose(self, name, choices):
        chosen = self.random.choice(choices)
        self.trace[-1] += f" {name}={chosen}"
        return chosen

    def _finish_everything(self):
        """Whatever has happened, one healthy runner ends every job that is left."""
        for runner in self.runners:
            self._take(Machine.stop, runner)
        for failed in self.model.in_state("failed"):
            self._take(Machine.retry, failed)
        runner = self.runners[0]
        self._jump(1000)
        for _ in range(len(self.model.jobs)):
            self._take(Machine.claim, runner)
            self.merge(runner)
            while runner.ready:
                self._run(runner, "succeed", database_is_up=True)
            self._take(Machine.record, runner)
            if not self.model.in_state("waiting"):
                break
        assert not self.model.in_state("waiting", "running")
        self._take(Machine.sweep, None)
        assert all(batch.state != "running" for batch in self.model.batches.values())
        self.check_successes()
        self.check_discards()

    # Checks

    def check_rows(self):
        """Each job is as in the model, and `on_failure` has followed each failure once."""
        stored, followed = {}, Counter()
        for row in Job.objects.exclude(kind=CALLBACK).values(*COLUMNS, "payload", "expires_at"):
            number, expires_at = json.loads(row.pop("payload"))["number"], row.pop("expires_at")
            if row["kind"] == ON_FAILURE:
                followed[number] += 1
            else:
                stored[row["id"]] = row, number, bool(expires_at)
        assert stored == {
            j.id: ({name: getattr(j, name) for name in COLUMNS}, j.number, j.expires_on is not None)
            for j in self.model.jobs.values()
        }
        assert followed == Counter(job.number for job in self.model.failed)

    def check_batches(self):
        """Each has the model's figures, and one callback for each state that it has reached."""
        if not (expected := self.model.batches):
            return
        found = counts.statuses(self.db, list(expected))
        assert {pk: astuple(status) for pk, status in found.items()} == {
            pk: self.model.status(batch) for pk, batch in expected.items()
        }
        stored = dict(models.Batch.objects.values_list("pk", "state"))
        assert stored == {pk: batch.state for pk, batch in expected.items()}
        called = Job.objects.filter(kind=CALLBACK).values_list("callback_of", "payload")
        assert sorted((pk, json.loads(payload)["state"]) for pk, payload in called) == sorted(
            (batch.id, state) for batch in expected.values() for state in batch.reached
        )

    def check_discards(self):
        results = KeptResult.objects.filter(status="discarded").values_list("payload", flat=True)
        expected = [job.number for job in self.model.discarded if job.kind == "kept"]
        assert sorted(json.loads(payload)["number"] for payload in results) == sorted(expected)

    def check_limit(self):
        assert sum(job.kind == "limited" for job in self.model.in_state("running")) <= LIMIT

    def check_successes(self):
        """An atomic job's writes, and a kept result, exist once for each success."""
        results = KeptResult.objects.filter(status="succeeded").values_list("payload", flat=True)
        found = {
            "atomic": [int(note.text) for note in Note.objects.all()],
            "kept": [json.loads(payload)["number"] for payload in results],
        }
        for kind, numbers in found.items():
            assert sorted(numbers) == sorted(
                j.number for j in self.model.succeeded if j.kind == kind
            )

    # Producers and the clock

    @step(5, on=lambda machine: [None] * (len(machine.model.jobs) < 8))
    def enqueue(self, _):
        kind, key = self._choose("kind", self.kinds), self._choose("key", "aab")
        days, number = self._choose("days", [0, 0, 0, 1, 2]), next(self.numbers)
        expires = self._choose("expires", [None, None, 1, 2])
        handler = self.handlers[kind].using(delay=days * DAY, expires=expires and expires * DAY)
        ref = handler.enqueue(number, key)
        unique = f"{kind} {key}" if "unique" in KINDS[kind] else None
        self.model.enqueue(ref.id, kind, number, unique, days, expires)
        self.trace[-1] += f" -> #{ref.id}"

    @step(2)
    def jump_clock(self, _):
        self._jump(self._choose("days", [1, 1, 2, -1]))

    def _jump(self, days):
        clock.shift_ms += days * DAY * 1000
        self.model.today += days

    # Batches

    @step(2, on=lambda machine: machine.member_kinds * (len(machine.model.jobs) < 6))
    def create_batch(self, kind):
        number, members = next(self.numbers), self._members(kind)
        success, failure = (self.callback.prepare(number, s) for s in ("succeeded", "failed"))
        pk = Batch.create("batch", members.values(), on_success=success, on_failure=failure).id
        batch = self.model.batches[pk] = model.Batch(pk, number)
        self._join(batch, members)

    @step(1, on=lambda machine: batches(machine) * (len(machine.model.jobs) < 8))
    def add_to_batch(self, batch):
        members = self._members(self._choose("kind", self.member_kinds))
        if batch.state in ("succeeded", "discarded"):
            with pytest.raises(ValueError, match="takes no more jobs"):
                Batch(batch.id).add(members.values())
        else:
            assert Batch(batch.id).add(members.values()) == len(members)
            self._join(batch, members)

    def _members(self, kind):
        """Prepared jobs, by what `Model.enqueue` takes."""
        count, expires = self._choose("count", [0, 1, 1, 2, 3]), self._choose("expires", [0, 0, 1])
        handler = self.handlers[kind].using(expires=expires * DAY or None)
        numbers = itertools.islice(self.numbers, count)
        return {(kind, n, None, 0, expires or None): handler.prepare(n, "a") for n in numbers}

    def _join(self, batch, members):
        new = Job.objects.filter(batch_id=batch.id).exclude(pk__in=self.model.jobs).order_by("pk")
        for pk, member in zip(new.values_list("pk", flat=True), members, strict=True):
            self.model.enqueue(pk, *member, batch)
        if not members:
            self.model.settle(batch)

    @step(1, on=batches)
    def retry_batch(self, batch):
        failed = [job for job in self.model.in_state("failed") if job.batch_id == batch.id]
        assert Batch(batch.id).retry() == sum(map(self.model.retry, failed))

    @step(0.3, on=batches)
    def discard_batch(self, batch):
        assert Batch(batch.id).discard() == self.model.discard_batch(batch)

    @step(0.5, on=lambda machine: [None] * bool(machine.model.batches))
    def sweep(self, _):
        for pk in settling.survey(self.db).finished:
            settling.settle(self.db, pk)
        for batch in self.model.batches.values():
            counts.fold(self.db, batch.id)
            self.model.settle(batch)

    # A runner's work

    @step(5, on=lambda machine: [runner for runner in awake()(machine) if not runner.unmerged])
    def claim(self, runner):
        count = self._choose("count", [1, 1, 2, 4])
        with mock.patch.object(claiming, "merge_duplicates", lambda db, claims: claims):
            claims = helpers.claim(count, runner.id)
        due = self.model.poll()
        taken = [claim.id for claim in claims]
        self.trace[-1] += f" -> {taken}"
        assert len(set(taken)) == len(taken) <= count
        assert set(taken) <= {job.id for job in due}
        passed_over = [job for job in due if job.id not in taken and job.kind != "limited"]
        assert len(taken) == count or not passed_over
        runner.unmerged = [(c, self.model.claim(c.id, runner.id, c.token)) for c in claims]

    @step(6, on=awake("unmerged"))
    def merge(self, runner):
        claims = merge.merge_duplicates(self.db, [claim for claim, _ in runner.unmerged])
        expected = self.model.merge([claim for _, claim in runner.unmerged])
        assert [claim.id for claim in claims] == [claim.id for claim in expected]
        runner.ready += zip(claims, expected, strict=True)
        runner.unmerged = []

    @step(8, on=awake("ready"))
    def run(self, runner):
        does = self._choose("handler", ["succeed", "fail", "fail", "give up", "snooze"])
        atomic = runner.ready[0][1].kind == "atomic"  # It would not begin without its database.
        self._run(runner, does, atomic or self._choose("database_is_up", [True, True, False]))

    def _run(self, runner, does, database_is_up):
        claim, expected = runner.ready.pop(0)
        self.trace[-1] += f" #{claim.id}"
        if claim.is_suspect:
            claiming.mark_alone(self.db, claim)
        self.model.start(expected)
        self.handler_does, self.calls, self.finals = does, [], []
        with nullcontext() if database_is_up else helpers.database_is_down():
            outcome = helpers.execute(claim)
        run, finals = self.model.run(expected, does, database_is_up)
        assert self.calls == ([] if expected.cancelled else [expected.number])
        assert self.finals == finals
        if expected.kind == "atomic" and run.ending == "succeeded":
            self.model.record(run)
        runner.unrecorded.append((outcome, run))

    @step(1, on=awake("ready"))
    def hand_back(self, runner):
        claim, expected = runner.ready.pop()
        runner.unrecorded.append((Outcome.unstarted(claim), model.Run(expected, "unstarted")))

    @step(6, on=awake("unrecorded"))
    def record(self, runner):
        finish.record(self.db, [outcome for outcome, _ in runner.unrecorded])
        for _, run in runner.unrecorded:
            self.model.record(run)
        for _, run in runner.unrecorded:
            self.model.ask_about(run.claim)
        runner.unrecorded = []

    # What befalls a runner

    @step(2, on=lambda machine: [r for r in awake()(machine) if r.unmerged or r.unrecorded])
    def freeze(self, runner):
        runner.frozen = True

    @step(2, on=frozen)
    def thaw(self, runner):
        runner.frozen = False

    @step(3, on=frozen)
    def take_over(self, runner):
        self._release(runner, recover.CRASH)

    @step(1, on=awake("unrecorded"))
    def crash(self, runner):
        self._release(runner, recover.CRASH)
        runner.restart()

    @step(0.3, on=awake())
    def stop(self, runner):
        self._release(runner, recover.CLEAN)
        runner.restart()

    def _release(self, runner, departure):
        recover.release(self.db, runner.id, recover.claimed_by(self.db, runner.id), departure)
        self.model.release(runner.id, departure.crashed)

    # People

    @step(2, on=jobs("running"))
    def cancel(self, job):
        self._act("cancel", job)

    @step(1, on=jobs("failed"))
    def retry(self, job):
        self._act("retry", job)

    @step(1, on=jobs("waiting", "running", "failed"))
    def act_on_any_job(self, job):
        self._act(self._choose("action", ["cancel", "retry", "run_now", "discard"]), job)

    @step(0.7, on=jobs("waiting", "running", "failed"))
    def discard_from_code(self, job):
        assert discard(job.id)
        self.model.discard_from_code(job)

    def _act(self, name, job):
        changed = getattr(actions, name)(Job.objects.filter(pk=job.id))
        assert changed == getattr(self.model, name)(job)
