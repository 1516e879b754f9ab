"""A second host for a cluster: another network namespace, joined to the cluster's own by veth."""

import subprocess

from tests.harness.waiting import wait_for

HEAD_IP, OTHER_IP = "192.0.2.1", "192.0.2.2"


class SecondHost:
    def __init__(self, cluster):
        self._cluster = cluster
        holder = cluster.popen(["unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"])
        wait_for(holder.output.read_text, "the second namespace")
        self.prefix = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self._holder = holder.pid
        self.ip("link set lo up", self.prefix)
        # No default route: name look-ups then fail at once, rather than after seconds.
        self.link("eth0", HEAD_IP, OTHER_IP)

    def link(self, name, head_ip, other_ip):
        self.ip(f"link add {name} type veth peer name {name} netns {self._holder}")
        for prefix, own in (((), head_ip), (self.prefix, other_ip)):
            self.ip(f"addr add {own}/24 dev {name}", prefix)
            self.ip(f"link set {name} up", prefix)

    def start_nodes(self, *arguments, head_env=None, other_env=None, **options):
        """Named node-a and node-b, with the resources `a` and `b`, each with a temp folder of its own."""
        cluster, shared = self._cluster, {"GLOO_SOCKET_IFNAME": "eth0"}
        env = shared | {"RAYVITALS_NODE_NAME": "node-a"} | (head_env or {})
        cluster.start('--resources={"a": 100}', *arguments, ip=HEAD_IP, env=env, dashboard=True, **options)
        env = shared | {"RAYVITALS_NODE_NAME": "node-b"} | (other_env or {})
        # Ray gives every node the head's temp path, so another folder is mounted there.
        own_disk = cluster.folder / "node-b"
        own_disk.mkdir()
        mount = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount --bind "$0" "$1" && shift && exec "$@"',
            own_disk,
            cluster.temp_dir,
        ]
        cluster.start(
            '--resources={"b": 100}',
            *arguments,
            ip=OTHER_IP,
            env=env,
            prefix=[*self.prefix, *mount],
            **options,
        )

    def block(self, port):
        """Drops what the second host sends to this port, as a firewall would."""
        self.ip(f"rule add ipproto tcp dport {port} blackhole", self.prefix)

    def ip(self, words, prefix=()):
        subprocess.run([*prefix, "ip", *words.split()], check=True)
