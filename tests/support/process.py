"""Child processes that cannot hang a test, outlive it or hide a sanitizer's report."""

import os
import re
import signal
import subprocess
import time

from support import paths

# Far longer than anything should take, so that only a hang reaches it on a loaded machine.
TIMEOUT_S = 60

REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: |GLib-CRITICAL")


def environment(extra=None):
    """Ours, less what would change a program's behaviour, and with strict sanitizers."""
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith("FLEETPROF_") and not name.lower().endswith("_proxy")}
    suppressions = paths.SOURCE / "tests/support/tsan.supp"
    return inherited | {
        "G_SLICE": "always-malloc",
        "ASAN_OPTIONS": "exitcode=86",
        "LSAN_OPTIONS": f"suppressions='{suppressions.with_name('lsan.supp')}':"
                        "print_suppressions=0",
        "UBSAN_OPTIONS": "exitcode=86:print_stacktrace=1",
        "TSAN_OPTIONS": f"exitcode=86:suppressions='{suppressions}'",
    } | (extra or {})


def words(*arguments):
    return [word if isinstance(word, bytes) else str(word) for word in arguments]


def wait_for(condition, what, timeout_s=TIMEOUT_S):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.02)
    return value


def run(*command, status=0, env=None, **options):
    """Runs a command to its end. `status` is the exit status to expect, or None for any.

    Other options are subprocess.run's. Output is captured as text unless they say otherwise.
    """
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": TIMEOUT_S}
    if options.get("text", True):
        defaults |= {"encoding": "utf-8", "errors": "surrogateescape"}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    result = subprocess.run(words(*command), env=environment(env), **defaults | options)
    errors = os.fsdecode(result.stderr or "")
    assert not REPORT.search(errors), errors
    assert status in (None, result.returncode), \
        f"{result.args} exited with {result.returncode}, not {status}:\n{errors}"
    return result


class Process:
    """A program in the background, with its output and errors in one log file."""

    def __init__(self, command, log_path, env=None, **options):
        self.command = words(*command)
        self.log_path = log_path
        self.judged = False
        with open(log_path, "wb") as log:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(self.command, env=environment(env), **defaults | options)
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait_until(self, condition, what):
        """Like wait_for(), but fails at once if the program ends first."""
        def holds():
            was_running = self.running
            value = condition()
            assert value or was_running, f"{self.command} ended before {what}:\n{self.log}"
            return value
        return wait_for(holds, what)

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log, f"the log line '{text}'")
        return self

    def send_signal(self, number):
        self.popen.send_signal(number)

    def pause(self):
        """Returns once every thread has stopped."""
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def wait(self, status=0):
        """Waits for the end, and checks the log and the exit status (None allows any)."""
        self.judged = True
        try:
            self.popen.wait(TIMEOUT_S)
        finally:
            self.popen.kill()
            self.popen.wait()
        assert not REPORT.search(self.log), self.log
        assert status in (None, self.popen.returncode), \
            f"{self.command} exited with {self.popen.returncode}, not {status}:\n{self.log}"
        return self

    def stop(self, number=signal.SIGTERM, status=0):
        self.resume()
        self.send_signal(number)
        return self.wait(status)

    def kill(self):
        return self.stop(signal.SIGKILL, status=None)

    def close(self):
        """At the end of a test: a program that the test did not wait for must stop cleanly."""
        try:
            if not self.judged:
                self.stop()
        finally:
            print(f"--- {self.log_path.name}\n{self.log}")  # pytest shows this on a failure.
