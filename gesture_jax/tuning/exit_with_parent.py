"""Given `PARENT COMMAND...`, becomes COMMAND, which gets SIGTERM if the process PARENT is killed."""

import ctypes
import os
import signal
import sys

if __name__ == "__main__":
    parent, *command = sys.argv[1:]
    if sys.platform == "linux":
        set_parent_death_signal = 1  # from prctl.h
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)
    if os.getppid() == int(parent):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and COMMAND would too
        os.execvp(command[0], command)
