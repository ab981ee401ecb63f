from porch_django.admin.flag import FlagAdmin

__all__ = ["FlagAdmin"]
