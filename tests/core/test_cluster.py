from distributed import Client

from napari_bayes_us.core.cluster import active_client


def test_the_client_is_found_but_not_from_inside_a_worker():
    assert active_client() is None
    with Client(
        processes=False,
        n_workers=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
    ) as client:
        assert active_client() is client
        assert client.submit(lambda: active_client() is None).result()
    assert active_client() is None
