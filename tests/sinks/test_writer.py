import queue

from rayvitals.sinks.writer import NO_PAUSE, BackgroundWriter, Pause


def writer_that_returns(*pauses):
    calls, left = queue.Queue(), list(pauses)

    class Writer(BackgroundWriter):
        def _write(self):
            calls.put(len(left))
            return left.pop(0) if left else Pause()

    return Writer("test"), calls


def test_a_pause_holds_back_a_wake_but_not_a_flush_or_the_last_write():
    writer, calls = writer_that_returns(Pause(1e6), Pause(1e6))
    writer.wake()
    assert calls.get(timeout=30) == 2
    writer.flush()
    assert calls.get(timeout=30) == 1
    writer.wake()
    writer.close(30)
    assert list(calls.queue) == [0]


def test_a_write_can_ask_to_be_called_again():
    writer, calls = writer_that_returns(Pause(0.01, 0.01))
    writer.wake()
    assert [calls.get(timeout=30), calls.get(timeout=30)] == [1, 0]
    writer.close(30)


def test_closing_goes_on_while_there_is_more_and_does_not_wait_for_a_retry():
    writer, calls = writer_that_returns(NO_PAUSE, NO_PAUSE, Pause(0.01, 0), NO_PAUSE)
    writer.close(30)
    assert list(calls.queue) == [4, 3, 2]
