from porch_django.queue.codec import payloads
from tests.admin import rows
from tests.admin.rows import result


def test_results_can_be_found_and_read(read):
    kept = result(value=payloads.encode_value({"pages": 12}))
    result(kind="other", status="failed", errors=rows.errors("out of paper"))
    assert "out of paper" in read("keptresult/")
    assert "out of paper" not in read("keptresult/", q=kept.result_id)
    assert "&quot;pages&quot;: 12" in read(f"keptresult/{kept.pk}/change/")
