"""Views that need a flag."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction
from django.core.exceptions import ImproperlyConfigured
from django.http import Http404, HttpRequest

from porch_django.flags.reading import ais_on, is_on
from porch_django.values.flag_actor import is_request
from porch_django.values.flag_state import clean_name

View = TypeVar("View", bound=Callable[..., Any])


def required(name: str) -> Callable[[View], View]:
    """Make a view, or a view's method, answer 404 while the flag is off for the request."""
    if callable(name):
        raise TypeError('required needs the name of a flag, as in @required("reports").')
    name = clean_name(name)

    def decorate(view: View) -> View:
        _check_placement(name, view)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            owner, request = _owner_and_request(view, args, kwargs)
            if _is_api_view(owner) and isinstance(request, HttpRequest):
                # This is dispatch(), and REST framework has yet to find out who is asking.
                owner.check_permissions = decorate(owner.check_permissions)
            elif not is_on(name, request):
                raise Http404
            return view(*args, **kwargs)

        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            if not await ais_on(name, _owner_and_request(view, args, kwargs)[1]):
                raise Http404
            return await view(*args, **kwargs)

        return cast(View, functools.wraps(view)(aguarded if iscoroutinefunction(view) else guarded))

    return decorate


def _check_placement(name: str, view: object) -> None:
    if isinstance(view, type) and hasattr(view, "as_view"):
        raise ImproperlyConfigured(
            f"@required({name!r}) can't decorate the class {view.__name__}. "
            "Put it on a method, such as get() or dispatch()."
        )
    if _is_api_view(getattr(view, "cls", None)):
        raise ImproperlyConfigured(
            f"@required({name!r}) would run before Django REST framework knows the user. "
            "Put it below @api_view, or on a method of the view's class."
        )


def _is_api_view(view: object) -> bool:
    return hasattr(view, "perform_authentication")


def _owner_and_request(view: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The class-based view that is being called, if there is one, and the request."""
    if len(args) > 1 and not is_request(args[0]):
        return args[0], args[1]
    # `method_decorator` hands over a partial of the bound method.
    owner = getattr(getattr(view, "func", None), "__self__", None)
    return owner, args[0] if args and is_request(args[0]) else kwargs.get("request")
