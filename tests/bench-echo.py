"""Types into remote terminals, and prints the median and the 99th percentile of each one's echo, in milliseconds.

Usage: bench-echo.py SHELL... [--during COMMAND...]

Each SHELL is a command that opens a terminal and takes a script as its last word. The shells take turns,
key by key. With --during they are typed into for as long as COMMAND runs.
"""

import os
import pty
import select
import shlex
import subprocess
import sys
import time

KEYS = 2000
UNTIMED_KEYS = 100
# Long enough for every process on the way to have gone back to sleep, as it has between a person's keys.
PAUSE_S = 0.005
PATIENCE_S = 30
SCRIPT = "stty raw -echo; printf ready; exec cat"


def read_until(terminal, wanted):
    seen = b""
    while not seen.endswith(wanted):
        if not select.select([terminal], [], [], PATIENCE_S)[0]:
            sys.exit(f"no {wanted!r} came back, only {seen!r}")
        seen += os.read(terminal, 4096)


def open_shell(command):
    pid, terminal = pty.fork()
    if pid == 0:
        words = shlex.split(command)
        os.execvp(words[0], [*words, SCRIPT])
    read_until(terminal, b"ready")
    return pid, terminal


def echo_ms(terminal):
    time.sleep(PAUSE_S)
    start = time.perf_counter()
    os.write(terminal, b"x")
    read_until(terminal, b"x")
    return (time.perf_counter() - start) * 1000


def main():
    words = sys.argv[1:]
    split = words.index("--during") if "--during" in words else len(words)
    shells, load = [open_shell(command) for command in words[:split]], words[split + 1 :]

    def one_round():
        return [echo_ms(terminal) for _, terminal in shells]

    for _ in range(UNTIMED_KEYS):
        one_round()
    running = subprocess.Popen(load, stdout=subprocess.DEVNULL) if load else None
    rounds = []
    while running.poll() is None if running else len(rounds) < KEYS:
        rounds.append(one_round())
    for pid, terminal in shells:
        os.write(terminal, b"\r~.")
        os.waitpid(pid, 0)
    if running and running.returncode:
        sys.exit(f"{shlex.join(load)} failed")
    print(*(sorted(times)[int(len(times) * share)] for times in zip(*rounds) for share in (0.5, 0.99)))


main()
