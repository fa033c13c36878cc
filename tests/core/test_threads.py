from threadpoolctl import threadpool_info, threadpool_limits

from napari_bayes_us.core.threads import serial_blas


def numpy_s_threads():
    return {x["num_threads"] for x in threadpool_info() if "numpy" in x["filepath"]}


def test_blas_is_serial_until_the_last_user_leaves():
    with threadpool_limits(2):
        before = numpy_s_threads()
        with serial_blas:
            assert serial_blas(numpy_s_threads)() <= {1}
            assert numpy_s_threads() <= {1}
        assert numpy_s_threads() == before
