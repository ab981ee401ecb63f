"""Handlers that let a test step in at an awkward moment of a job's life."""

import os

from django.dispatch import receiver

from porch_django import signals
from porch_django.jobs import Snooze, job
from porch_django.queue.lifecycle import claim
from tests.faults.app.journal import record, wait_at


@job("snooze_at_gate")
def snooze_at_gate(name):
    record("start", name)
    wait_at(name)
    raise Snooze(3600)


@job("raise_at_gate", backoff=3600)
def raise_at_gate(name):
    record("start", name)
    wait_at(name)
    raise OSError(name)


@job("block_the_event_loop")
async def block_the_event_loop(name):
    record("start", name)
    wait_at("loop")


@receiver(signals.job_failed)
def record_finality(final, **kwargs):
    if os.environ.get("FAULTS_FINALITY"):
        record("final", final)


def merge_at_gate(db, claims, merge_duplicates=claim.merge_duplicates):
    if claims:
        record("start", "merge")
        wait_at("merge")
    return merge_duplicates(db, claims)


if os.environ.get("FAULTS_MERGE_AT_GATE"):
    claim.merge_duplicates = merge_at_gate
