"""A supervisor leaves a child alone until its first report, so nothing may come before that."""

from unittest.mock import Mock

import pytest

from porch_django.runner.config import RunnerConfig
from porch_django.runner.liveness.heartbeat import HeartbeatThread
from porch_django.runner.process.serving import Server

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_child_reports_before_its_first_heartbeat(monkeypatch):
    channel, reported, start = Mock(), [], HeartbeatThread.start

    def note_and_start(heartbeat):
        reported.append(channel.report.called)
        start(heartbeat)

    monkeypatch.setattr(HeartbeatThread, "start", note_and_start)
    Server(RunnerConfig.of(once=True), channel).run()
    assert reported == [True]
