//! A real control plane, Git server and NATS on loopback, with a simulated kubelet.
