// The handles of the owner's side, and the checks of their arguments.

#include <adverb/net/transfer_engine.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/internal/domain_use.hpp>

#include "engine_state.hpp"
#include "transfer/protocol/page_checks.hpp"

namespace adverb {
namespace detail::transfers {
namespace {

/// Gives what `call` does, with the operation and the segment's name in its error.
template <class Call>
std::invoke_result_t<Call> on_segment(literal operation, std::string_view name, Call call) {
  auto outcome = or_out_of_memory(operation, call);
  if (outcome) return outcome;
  return outcome.error().with_operation(operation).with_peer(name.substr(0, max_name_bytes));
}

result<void> check_new_segment(const engine_state& engine, std::string_view name,
                               std::uint64_t size, access allowed) {
  if (engine.is_closed()) return error{errc::closed};
  if (name.empty() || name.size() > max_name_bytes) {
    return error{errc::invalid_argument}.with_cause("a name has from 1 to {} bytes",
                                                    max_name_bytes);
  }
  if (size == 0) return error{errc::invalid_argument}.with_cause("a segment must not be empty");
  if (engine.offered()->by_name.contains(name)) return error{errc::already_exists};
  return check_peer_access(allowed);
}

result<void> check_exposed_memory(const engine_state& engine, const registered_slice& memory,
                                  access allowed) {
  const error unusable{errc::local_access};
  if (!belongs_to(memory, engine.domain())) {
    return unusable.with_cause("the memory is not registered in the engine's domain");
  }
  if (has(origin_of(memory).region->allowed, allowed | access::remote_read)) return {};
  return unusable.with_cause("the region does not allow it")
      .with_remedy(has(allowed, access::remote_write)
                       ? "register it with access::remote_read | access::remote_write"
                       : "register it with access::remote_read");
}

/// The first layer's pages, up to `highest`, are known to lie within `size`.
result<layering> check_layers(const page_set& pages, std::uint32_t highest, std::uint64_t size) {
  const error invalid{errc::invalid_argument};
  if (pages.layers == 0 || pages.layers > max_layers) {
    return invalid.with_cause("layers must be from 1 to {}", max_layers);
  }
  if (pages.layers == 1 || pages.indices.empty()) return layering{};
  const std::uint64_t extent = (highest * stride_of(pages)) + pages.page_bytes;
  if (pages.layer_stride < extent) {
    return invalid.with_cause("page {} reaches beyond the layer_stride of {} bytes", highest,
                              pages.layer_stride);
  }
  const std::uint64_t fitting = 1 + ((size - pages.offset - extent) / pages.layer_stride);
  if (pages.layers <= fitting) return layering{pages.layers, pages.layer_stride};
  return error{errc::out_of_range}.with_cause("the segment has {} layers, not {}", fitting,
                                              pages.layers);
}

task<result<void>> end_lease(const counted_ptr<lease_state>& state, bool waits_for_peer) try {
  return lease_state::end(state, waits_for_peer);
} catch (const std::bad_alloc&) {
  state->revoke_now();
  return task<result<void>>{no_frame{}};
}

task<result<transfer_note>> take_note(counted_ptr<catalog> offered) {
  co_return co_await offered->notes.take();
}

}  // namespace
}  // namespace detail::transfers

namespace transfers = detail::transfers;

task<result<transfer_engine>> transfer_engine::listen(const protection_domain& domain,
                                                      std::span<const std::string> addresses,
                                                      const rail_options& options) {
  return detail::or_out_of_memory("listen", [&] {
    return transfers::engine_state::listen({domain, options}, {addresses.begin(), addresses.end()});
  });
}

task<result<transfer_engine>> transfer_engine::listen(const protection_domain& domain,
                                                      std::string_view address,
                                                      const rail_options& options) {
  return detail::or_out_of_memory("listen", [&] {
    return transfers::engine_state::listen({domain, options}, {std::string{address}});
  });
}

result<segment> transfer_engine::expose(std::string_view name, registered_slice memory,
                                        access allowed) {
  return transfers::on_segment("expose", name, [&]() -> result<segment> {
    const transfers::engine_state& engine = *state_.share();
    result<void> valid = transfers::check_new_segment(engine, name, memory.size(), allowed);
    if (valid) valid = transfers::check_exposed_memory(engine, memory, allowed);
    if (!valid) return valid.error();
    return segment{detail::make_counted<transfers::segment_state>(
        engine.offered(), engine.offered()->next_serial(), name, memory, allowed, std::nullopt)};
  });
}

result<segment> transfer_engine::expose_mapped(std::string_view name, std::uint64_t size,
                                               access allowed) {
  return transfers::on_segment("expose", name, [&]() -> result<segment> {
    const transfers::engine_state& engine = *state_.share();
    const result<void> valid = transfers::check_new_segment(engine, name, size, allowed);
    if (!valid) return valid.error();
    const std::uint64_t serial = engine.offered()->next_serial();
    auto file = transfers::segment_file::create(engine.offered()->run, serial, size);
    if (!file) return file.error();
    result<region> registered = engine.domain().register_memory(
        file->bytes(), allowed | access::remote_read | access::read_target);
    if (!registered) return registered.error();
    const registered_slice memory = *registered;
    return segment{detail::make_counted<transfers::segment_state>(
        engine.offered(), serial, name, memory, allowed,
        transfers::mapped_memory{std::move(*file), std::move(*registered)})};
  });
}

task<result<transfer_note>> transfer_engine::next_note() {
  return detail::or_out_of_memory("wait for a note",
                                  [&] { return transfers::take_note(state_->offered()); });
}

std::span<const std::string> transfer_engine::local_addresses() const noexcept {
  return state_->bound();
}

registered_slice segment::memory() const noexcept { return state_->memory(); }

result<lease> segment::lend(const page_set& pages, access allowed, saturating_duration term) {
  return transfers::on_segment("lend pages of", state_->name(), [&]() -> result<lease> {
    const auto highest = transfers::check_pages(pages, memory().size(), "segment's");
    if (!highest) return highest.error();
    const auto layers = transfers::check_layers(pages, *highest, memory().size());
    if (!layers) return layers.error();
    std::vector<byte_range> ranges;
    ranges.reserve(pages.indices.size());
    for (const std::uint32_t index : pages.indices) {
      ranges.push_back({pages.offset + (index * transfers::stride_of(pages)), pages.page_bytes});
    }
    return state_->lend(std::move(ranges), *layers, allowed, term);
  });
}

result<lease> segment::lend(std::span<const byte_range> ranges, access allowed,
                            saturating_duration term) {
  return transfers::on_segment("lend ranges of", state_->name(), [&]() -> result<lease> {
    if (const result<void> few = transfers::check_count(ranges.size()); !few) return few.error();
    for (const byte_range& each : ranges) {
      const result<void> inside = transfers::check_range(each, memory().size(), "segment's");
      if (!inside) return inside.error();
    }
    return state_->lend({ranges.begin(), ranges.end()}, {}, allowed, term);
  });
}

task<void> segment::withdraw() { return transfers::segment_state::withdraw(state_.share()); }

std::span<const std::byte> lease::token() const noexcept { return state_->token(); }
task<result<void>> lease::end() { return transfers::end_lease(state_.share(), true); }
task<result<void>> lease::revoke() { return transfers::end_lease(state_.share(), false); }

}  // namespace adverb
