"""porch's flags through the OpenFeature client. Needs the `openfeature` extra."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NoReturn

from asgiref.sync import sync_to_async
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import FlagNotFoundError, TypeMismatchError
from openfeature.flag_evaluation import FlagResolutionDetails
from openfeature.flag_evaluation import Reason as OpenReason
from openfeature.provider import AbstractProvider, Metadata

from porch_django.flags import reading, registry
from porch_django.flags.rules import Reason, Verdict
from porch_django.values.flag_state import clean_name

__all__ = ["PorchProvider"]

_REASONS = {
    Reason.NO_ROW: OpenReason.DEFAULT,
    Reason.OFF: OpenReason.DISABLED,
    Reason.EVERYONE: OpenReason.STATIC,
    Reason.NO_ACTOR: OpenReason.DEFAULT,
    Reason.LISTED: OpenReason.TARGETING_MATCH,
    Reason.WITHIN_PERCENT: OpenReason.SPLIT,
    Reason.IN_SEGMENT: OpenReason.TARGETING_MATCH,
    Reason.NO_MATCH: OpenReason.DEFAULT,
}


class PorchProvider(AbstractProvider):
    """The actor is the context's targeting key, or whatever `actor(context)` returns."""

    def __init__(self, *, actor: Callable[[EvaluationContext], object] | None = None) -> None:
        super().__init__()
        self._custom = actor is not None
        self._actor = actor or attrgetter("targeting_key")

    def get_metadata(self) -> Metadata:
        return Metadata(name="porch")

    def resolve_boolean_details(
        self,
        flag_key: str,
        default_value: bool,
        evaluation_context: EvaluationContext | None = None,
    ) -> FlagResolutionDetails[bool]:
        name, actor = _name(flag_key), self._actor(evaluation_context or EvaluationContext())
        return _details(name, reading.decide(name, actor, default_value))

    async def resolve_boolean_details_async(
        self,
        flag_key: str,
        default_value: bool,
        evaluation_context: EvaluationContext | None = None,
    ) -> FlagResolutionDetails[bool]:
        name, context = _name(flag_key), evaluation_context or EvaluationContext()
        # The app's own function may query.
        actor = await sync_to_async(self._actor)(context) if self._custom else self._actor(context)
        return _details(name, await reading.adecide(name, actor, default_value))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeMismatchError("porch's flags are booleans. Use get_boolean_value().")

    resolve_string_details = resolve_object_details = _refuse
    resolve_integer_details = resolve_float_details = _refuse


def _name(flag_key: str) -> str:
    try:
        return clean_name(flag_key)
    except ValueError as error:
        raise FlagNotFoundError(str(error)) from None


def _details(name: str, verdict: Verdict) -> FlagResolutionDetails[bool]:
    if verdict.reason is Reason.NO_ROW and name not in registry.defaults:
        raise FlagNotFoundError(f"The flag {name!r} has no row and is not declared.")
    variant = "on" if verdict.on else "off"
    return FlagResolutionDetails(verdict.on, reason=_REASONS[verdict.reason], variant=variant)
