#include "request_errors.hpp"

#include <adverb/verbs/internal/connection_memory.hpp>

namespace adverb::detail {

error explain(post_error why_not, const request_rules& rules) {
  const queue_pair_limits& limits = rules.limits;
  switch (why_not) {
    case post_error::none:
    case post_error::stopped: break;
    case post_error::not_established:
      return because(errc::invalid_state, "establish() or connect() must come first");
    case post_error::connection_ending: return errc::disconnected;
    case post_error::foreign_memory:
      return because(errc::local_access, "the memory is registered in another protection domain",
                     "take it from this connection's domain(), or give the connections one domain "
                     "in their options");
    case post_error::not_a_read_target:
      return because(errc::local_access, "the memory is not meant to be read into",
                     "register it with access::read_target");
    case post_error::read_only_target:
      return because(errc::local_access, "the memory is read-only");
    case post_error::unreachable_memory: return unreachable_memory_error();
    case post_error::receive_needs_cpu:
      return because(errc::local_access,
                     "the CPU can't touch the memory, and a NIC may leave a receive's copy to it",
                     "READ into it, or have the peer WRITE");
    case post_error::inlining_needs_cpu:
      return because(errc::local_access, "the CPU can't touch the memory, so it can't go inline",
                     "leave out send_flags::inline_data");
    case post_error::no_scratch: return errc::out_of_resources;
    case post_error::too_many_elements:
      return error{errc::too_large}
          .with_cause("a list may have {} elements", limits.max_elements)
          .with_remedy("raise max_elements in the options, if the device allows");
    case post_error::too_many_read_elements:
      return error{errc::too_large}
          .with_cause("this device scatters a READ over at most {}", limits.max_read_elements)
          .with_remedy("use the bulk form of read");
    case post_error::too_long:
      return error{errc::too_large}
          .with_cause("a request may have {} bytes", limits.max_message_bytes)
          .with_remedy("the bulk forms of read and write take any size");
    case post_error::too_long_to_inline:
      return error{errc::too_large}.with_cause("at most {} bytes go inline",
                                               limits.max_inline_bytes);
    case post_error::not_inlinable:
      return because(errc::invalid_argument, "only a SEND or WRITE can go inline");
    case post_error::invalid_remote_slice:
      return because(errc::out_of_range, "the remote slice was cut outside its bounds");
    case post_error::lengths_differ:
      return because(errc::length_mismatch, "the local and the remote memory differ in length");
    case post_error::bad_atomic_size:
      return because(errc::length_mismatch, "an atomic works on exactly 8 bytes");
    case post_error::misaligned_atomic:
      return because(errc::invalid_argument, "an atomic's address must be a multiple of 8");
    case post_error::no_immediate_data:
      return because(errc::unsupported, "this device carries no immediate data",
                     "put the value in a SEND, after the WRITE if there is one");
    case post_error::no_remote_invalidation:
      return because(errc::unsupported, "this device can't invalidate a peer's key",
                     "use a plain SEND, and leave that to the peer");
    case post_error::no_atomics: return because(errc::unsupported, "this device has no atomics");
    case post_error::peer_serves_no_reads:
      return because(errc::unsupported, "the peer serves no READs or atomics",
                     "it must connect or accept with responder_resources of at least 1");
    case post_error::receives_are_shared:
      return because(errc::invalid_argument, "the connection has a shared receive queue",
                     "receive from that");
    case post_error::no_fenced_reads:
      return because(errc::unsupported, "this device can't fence a READ",
                     "await the earlier READs first");
  }
  return errc::cancelled;
}

error explain(const queue_pair_base::failed_request& failed, std::uint32_t queue_pair_number,
              const request_rules& rules, const connection_status& connection) {
  const entry_state state = failed.state;
  if (state.not_posted == post_error::connection_ending) return connection.loss();
  if (state.not_posted != post_error::none) return explain(state.not_posted, rules);

  const bool flushed = state.status == completion_status::success;
  error failure = flushed ? connection.loss() : explain(state.status, failed.kind);
  if (flushed && state.stopping) {
    failure =
        failure.with_code(failed.kind == opcode::recv ? errc::cancelled : errc::effect_unknown);
  }
  return failure.with_attachment(work_completion{
      failed.id,
      {.opcode_and_status = pack(failed.kind, flushed ? completion_status::flushed : state.status),
       .vendor_error = failed.vendor_error,
       .byte_length = failed.length,
       .queue_pair_number = queue_pair_number}});
}

}  // namespace adverb::detail
