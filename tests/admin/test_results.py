from porch_django.queue.codec import payloads
from tests.admin import rows
from tests.admin.rows import result


def test_results_can_be_found_and_read(read):
    kept = result(value=payloads.encode_value({"pages": 12}))
    result(kind="other", status="failed", errors=rows.errors("out of paper"))
    assert "out of paper" in read("keptresult/")
    assert "out of paper" not in read("keptresult/", q=kept.result_id)
    assert "&quot;pages&quot;: 12" in read(f"keptresult/{kept.pk}/change/")


def test_a_discarded_result_says_why_and_has_no_return_value(read):
    why, meta = "It expired before it started.", payloads.encode({"scope": "acme"})
    kept = result(status="discarded", note=why, meta=meta, started_at=5)
    result(kind="other")
    listed = read("keptresult/", status__exact="discarded")
    page = read(f"keptresult/{kept.pk}/change/")
    assert listed.count("porch-badge") == 1
    assert all(text in shown for text in ("Discarded", why) for shown in (listed, page))
    assert "acme" in page
    assert "Return value" not in page
    assert "Last run took" not in page
