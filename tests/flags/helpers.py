from io import StringIO

from django.core.management import call_command
from django.db import connection

from porch_django.models import Flag
from porch_django.support.threads import in_thread

LIST = "/admin/porch/flag/"


def elsewhere(work):
    """The result of `work` on another thread, and so on another connection."""
    return in_thread(work).result(30)


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement.format(on=connection.ops.quote_name("on")))


def insert_by_sql(name):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO wf_flags (name) VALUES (%s)", [name])


def porch_flag(*words):
    call_command("porch", "flag", *words, stdout=(out := StringIO()))
    return out.getvalue()


def form_of(client, name):
    """The address of a flag's form, and what a browser would send if nothing were edited."""
    row = Flag.objects.filter(name=name).values_list("pk", flat=True).first()
    url = f"{LIST}{row}/change/" if row else f"{LIST}add/?name={name}"
    return fields_of(client.get(url), url)


def fields_of(response, url=None):
    """The same for a form that a response shows."""
    data = {"seen": str(response.context.get("seen", ""))}
    form = response.context["form"]
    for field in form:
        text = "" if field.value() is None else str(field.value())
        data[field.name] = text
        data[field.html_initial_name] = form.data.get(field.html_initial_name, text)
    return url or response.context["form_url"], data


def edit(client, name, **typed):
    url, data = form_of(client, name)
    response = client.post(url, data | typed)
    assert response.status_code == 302, response.context["form"].errors
