#include "transfer_terms.hpp"

#include "transfer/protocol/lease_token.hpp"
#include "transfer/protocol/transfer_wire.hpp"

namespace adverb::detail::transfers {
namespace {

result<void> check_lease(const lease_token& token, const checked_plan& plan) {
  if (token.identity.run != plan.remote.run) {
    return error{errc::peer_restarted}.with_cause(
        "the lease and the segment are of different runs of the engine");
  }
  if (token.identity.segment != plan.remote.serial) {
    return error{errc::invalid_argument}.with_cause("the lease is of another segment");
  }
  if (!has(token.identity.allowed, plan.needed())) {
    return error{errc::remote_access}.with_cause("the lease does not allow it");
  }
  for (const range_pair& each : plan.extents) {
    const auto outside = token.first_outside({each.remote_offset, each.length});
    if (!outside) continue;
    return error{errc::out_of_range}.with_cause("the lease does not cover offset {} of the segment",
                                                *outside);
  }
  return {};
}

}  // namespace

result<transfer_terms> transfer_terms::from(const transfer_options& options,
                                            const checked_plan& plan) {
  if (!options.note.empty() && !plan.is_write()) {
    return error{errc::invalid_argument}.with_cause("only a WRITE takes a note");
  }
  if (options.note.size() > max_note_bytes) {
    return error{errc::too_large}.with_cause("the note has {} bytes, and may have {}",
                                             options.note.size(), max_note_bytes);
  }
  if (options.keep_lease && !options.lease) {
    return error{errc::invalid_argument}.with_cause("keep_lease is set, but there is no lease");
  }
  if (!options.lease) return transfer_terms{.note = std::string{options.note}};
  const result<lease_token> token = lease_token::decode(*options.lease);
  if (!token) return token.error();
  if (const result<void> fits = check_lease(*token, plan); !fits) return fits.error();
  return transfer_terms{token->identity.serial, !options.keep_lease, std::string{options.note}};
}

}  // namespace adverb::detail::transfers
