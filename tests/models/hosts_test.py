"""Ranks on two hosts: network namespaces of this test, joined by TCP over a link that it can cut."""

import os
import shutil
import subprocess
import time
import unittest
from pathlib import Path

import harness
from harness import new_folder, run, succeed
from mpi_test import Following, new_checkpoint, program, training
from resume_test import ENDLESS, saved_step

TIMEOUT = 6
ADDRESSES = ("10.77.0.1", "10.77.0.2")


class TwoHosts(Following):
    def setUp(self) -> None:
        program()
        self.hosts = [f"fhc-{os.getpid()}-{number}" for number in range(2)]
        for host in self.hosts:
            if not shutil.which("ip") or run("ip", "netns", "add", host).returncode != 0:
                raise unittest.SkipTest("network namespaces need root and iproute2")
            self.addCleanup(self.remove, host)
        first, second = self.hosts
        succeed("ip", "-n", first, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", second)
        for host, address in zip(self.hosts, ADDRESSES, strict=True):
            succeed("ip", "-n", host, "address", "add", f"{address}/24", "dev", "wire")
            for device in ("lo", "wire"):
                succeed("ip", "-n", host, "link", "set", device, "up")
        # mpirun waits for the other host's daemon until TCP gives up, which by default takes 15 minutes.
        # Five retries take 13 seconds, so the ranks' own timeout still comes first.
        succeed("ip", "netns", "exec", first, "sh", "-c", "echo 5 >/proc/sys/net/ipv4/tcp_retries2")
        # This stands in for ssh.
        self.agent = new_folder() / "agent"
        self.agent.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts sh -c "hostname second; $*"\n'
        )
        self.agent.chmod(0o755)

    def remove(self, host: str) -> None:
        run("kill", "-KILL", *run("ip", "netns", "pids", host).stdout.split())
        succeed("ip", "netns", "delete", host)

    def mpirun(self, command: list[str]) -> list[str]:
        settings = {"plm_rsh_agent": str(self.agent), "pml": "ob1", "btl": "self,tcp"}
        settings |= {"btl_tcp_if_include": "wire", "oob_tcp_if_include": "wire", "mpi_yield_when_idle": "1"}
        words = ["ip", "netns", "exec", self.hosts[0], "mpirun", "--allow-run-as-root", "--bind-to", "none"]
        words += [word for setting in settings.items() for word in ("--mca", *setting)]
        return [*words, "--host", ",".join(ADDRESSES), "-n", "2", *command, "--threads", "1"]

    def ranks_on(self, host: str) -> list[str]:
        processes = succeed("ip", "netns", "pids", host).stdout.split()
        # In a chroot the link of a process in another mount namespace spells another path, but for the name.
        return [pid for pid in processes if Path(f"/proc/{pid}/exe").resolve().name == program().name]

    def test_a_cut_link_ends_the_job_and_its_checkpoint_resumes(self) -> None:
        out = new_checkpoint()
        succeed(*self.mpirun(training(out, 20)))
        self.assert_follows(out, training(new_checkpoint(), 20))

        command = self.mpirun([*training(out, ENDLESS), "--rank-timeout", str(TIMEOUT)])
        messages = new_folder() / "messages"
        with messages.open("w") as log:
            job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        while job.poll() is None and saved_step(out) == 20:
            time.sleep(0.01)
        self.assertEqual([len(self.ranks_on(host)) for host in self.hosts], [1, 1])
        succeed("ip", "-n", self.hosts[1], "link", "set", "wire", "down")
        cut = time.monotonic()
        self.assertNotEqual(job.wait(TIMEOUT + 60), 0)
        print(f"mpirun ended {time.monotonic() - cut:.1f} s after the cut")
        while any(map(self.ranks_on, self.hosts)):
            self.assertLess(time.monotonic() - cut, TIMEOUT + 60, "a rank has outlived the job")
            time.sleep(0.1)
        self.assertIn(f"have not answered for {TIMEOUT} seconds", messages.read_text())

        succeed("ip", "-n", self.hosts[1], "link", "set", "wire", "up")
        step, copy = saved_step(out), Path(shutil.copy(out, new_checkpoint()))
        self.assertIn(f"resuming after step {step}", succeed(*self.mpirun(training(out, step + 10))).stderr)
        self.assert_follows(out, training(copy, step + 10))


if __name__ == "__main__":
    harness.main()
