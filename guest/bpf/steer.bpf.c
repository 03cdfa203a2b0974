/* Hands every TCP connection that is not for the guest's own loopback to the forwarder's one socket, whatever
 * its address and port. The accepted socket still knows both. */
#include <linux/bpf.h>
#include <linux/in.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define FAMILY_IPV4 2

struct {
    __uint(type, BPF_MAP_TYPE_SOCKMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} forwarder SEC(".maps");

SEC("sk_lookup") int steer(struct bpf_sk_lookup *lookup) {
    if (lookup->family != FAMILY_IPV4 || bpf_ntohl(lookup->local_ip4) >> 24 == IN_LOOPBACKNET)
        return SK_PASS;
    __u32 first = 0;
    struct bpf_sock *listener = lookup->protocol == IPPROTO_TCP ? bpf_map_lookup_elem(&forwarder, &first) : 0;
    if (!listener)
        return SK_DROP;
    long problem = bpf_sk_assign(lookup, listener, 0);
    bpf_sk_release(listener);
    return problem ? SK_DROP : SK_PASS;
}
