#include "request_errors.hpp"

namespace adverb::detail {

error explain(refusal why_not, const request_rules& rules) {
  const queue_pair_limits& limits = rules.limits;
  switch (why_not) {
    case refusal::none:
    case refusal::stopped: break;
    case refusal::foreign_memory:
      return because(errc::local_access, "the memory is registered in another protection domain",
                     "take it from this connection's domain(), or give the connections one domain "
                     "in their options");
    case refusal::not_a_read_target:
      return because(errc::local_access, "the memory is not meant to be read into",
                     "register it with access::read_target");
    case refusal::too_many_elements:
      return because(errc::too_large,
                     fmt::format("a list may have {} elements", limits.max_elements),
                     "raise max_elements in the options, if the device allows");
    case refusal::too_many_read_elements:
      return because(
          errc::too_large,
          fmt::format("this device scatters a READ over at most {}", limits.max_read_elements),
          "use the bulk form of read");
    case refusal::too_long:
      return because(errc::too_large,
                     fmt::format("a request may have {} bytes", limits.max_message_bytes),
                     "the bulk forms of read and write take any size");
    case refusal::too_long_to_inline:
      return because(errc::too_large,
                     fmt::format("at most {} bytes go inline", limits.max_inline_bytes));
    case refusal::not_inlinable:
      return because(errc::invalid_argument, "only a SEND or WRITE can go inline");
    case refusal::invalid_remote_slice:
      return because(errc::out_of_range, "the remote slice was cut outside its bounds");
    case refusal::lengths_differ:
      return because(errc::length_mismatch, "the local and the remote memory differ in length");
    case refusal::bad_atomic_size:
      return because(errc::length_mismatch, "an atomic works on exactly 8 bytes");
    case refusal::misaligned_atomic:
      return because(errc::invalid_argument, "an atomic's address must be a multiple of 8");
    case refusal::no_immediate_data:
      return because(errc::unsupported, "this device carries no immediate data",
                     "put the value in a SEND, after the WRITE if there is one");
    case refusal::no_atomics: return because(errc::unsupported, "this device has no atomics");
    case refusal::peer_serves_no_reads:
      return because(errc::unsupported, "the peer serves no READs or atomics",
                     "it must connect or accept with responder_resources of at least 1");
    case refusal::receives_are_shared:
      return because(errc::invalid_argument, "the connection has a shared receive queue",
                     "receive from that");
    case refusal::no_fenced_reads:
      return because(errc::unsupported, "this device can't fence a READ",
                     "await the earlier READs first");
  }
  return errc::cancelled;
}

}  // namespace adverb::detail
