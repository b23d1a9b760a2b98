"""The tests' usual API server, with the rest of a control plane and a user for the guest's kubelet."""

from tests.support.cluster import Cluster

NODE = "guest"
HOST_ADDRESS = "10.0.2.2"  # where QEMU shows the guest this machine's loopback
SERVICE_NETWORK = "10.96.0.0/24"
SERVICE_ADDRESS = "10.96.0.1"  # where a pod looks for the API server


class ControlPlane(Cluster):
    certificate_names = f"IP:127.0.0.1,IP:{HOST_ADDRESS},IP:{SERVICE_ADDRESS}"

    def start_api_server(self):
        with (self.home / "users.csv").open("a") as users:
            users.write(f"kubelet-token,system:node:{NODE},c,system:nodes\n")
        super().start_api_server(
            {
                "authorization-mode": "Node,RBAC",
                "enable-admission-plugins": "NodeRestriction",
                "service-cluster-ip-range": SERVICE_NETWORK,
            }
        )
        common = f"--kubeconfig={self.admin}", "--secure-port=0", "--leader-elect=false"
        self.spawn("kube-controller-manager", *common, f"--root-ca-file={self.certificate}")
        self.spawn("kube-scheduler", *common)

    def kubelet_kubeconfig(self):
        return self.kubeconfig("kubelet", {"token": "kubelet-token"}, f"https://{HOST_ADDRESS}:{self.port}")

    def add_dead_node(self, name, labels):
        """One with no kubelet, and so much room that the scheduler prefers it wherever a pod tolerates it."""
        room = {"cpu": "256", "memory": "1Ti", "pods": "110"}
        taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "Unknown"}]}
        self.add_node(name, labels, spec={"taints": [taint]}, status=status)
