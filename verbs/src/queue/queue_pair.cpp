#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/queue_pair.hpp>

#include "bulk_transfer.hpp"
#include "memory/domain_state.hpp"
#include "queue_pair_state.hpp"
#include "request_checks.hpp"
#include "request_errors.hpp"

namespace adverb {
namespace {

task<result<void>> wait_until_ended(detail::counted_ptr<detail::queue_pair_state> connection) {
  constexpr literal operation = "wait for the end of the connection with";
  detail::connection_status& status = connection->status();
  const detail::activity doing{operation, &status.info().peer_address};
  co_await detail::describe_as{doing};
  const result<void> waited = co_await status.until_ended();
  if (!waited) co_return status.with_context(waited.error(), operation);
  co_return {};
}

}  // namespace

queue_pair::queue_pair(detail::counted_ptr<detail::queue_pair_state> state) noexcept
    : state_(std::move(state)), limits_(state_->rules().limits) {}

task<result<void>> queue_pair::read(std::span<const transfer> parts) {
  return detail::or_out_of_memory(
      "read", [&] { return detail::transfer_in_bulk(state_.share(), opcode::read, parts); });
}

task<result<void>> queue_pair::write(std::span<const transfer> parts) {
  return detail::or_out_of_memory(
      "write", [&] { return detail::transfer_in_bulk(state_.share(), opcode::write, parts); });
}

send_request queue_pair::prepare(const detail::send_header& header,
                                 std::span<const registered_slice> slices) {
  auto chain = std::make_unique<detail::prepared_state<detail::send_entry>>(state_.share(),
                                                                            header.kind, slices);
  detail::write_header(chain->entries.front(), header);
  if (detail::is_one_sided(header.kind)) chain->steps.front().window = header.remote;
  return send_request{std::move(chain)};
}

receive_request queue_pair::prepare(std::span<const registered_slice> slices) {
  return receive_request{std::make_unique<detail::prepared_state<detail::receive_entry>>(
      state_.share(), opcode::recv, slices)};
}

send_request queue_pair::prepare_fetch_add(registered_slice into, remote_slice target,
                                           std::uint64_t addend) {
  return prepare({.kind = opcode::fetch_add, .remote = target, .compare_or_add = addend},
                 {&into, 1});
}

send_request queue_pair::prepare_compare_swap(registered_slice into, remote_slice target,
                                              std::uint64_t expected, std::uint64_t desired) {
  return prepare(
      {.kind = opcode::compare_swap, .remote = target, .compare_or_add = expected, .swap = desired},
      {&into, 1});
}

result<remote_slice> queue_pair::describe(registered_slice slice) const {
  constexpr literal operation = "describe memory to";
  const detail::region_keys* const region = origin_of(slice).region;
  if (region == nullptr) return remote_slice{};
  if (region->domain != state_->rules().domain) {
    return state_->status().with_context(
        explain(detail::post_error::foreign_memory, state_->rules()), operation);
  }
  if (!detail::can_reach(state_->rules(), *region)) {
    return state_->status().with_context(detail::unreachable_memory_error(), operation);
  }
  if (!detail::has_any(region->allowed, detail::peer_rights)) {
    return state_->status().with_context(
        error{errc::local_access}
            .with_cause("the region allows no remote access")
            .with_remedy("register it with access::remote_read, remote_write or remote_atomic"),
        operation);
  }
  return remote_slice{slice.address(), slice.size(),
                      region->by_device[state_->rules().device_index].remote};
}

task<result<void>> queue_pair::establish(std::span<const std::byte> private_data) {
  try {
    return detail::queue_pair_state::establish(state_.share(),
                                               {private_data.begin(), private_data.end()});
  } catch (const std::bad_alloc&) {
    state_->refuse_if_short(detail::out_of_memory());
    state_->status().abort(detail::out_of_memory());
    return task<result<void>>{detail::no_frame{}};
  }
}

void queue_pair::abort() noexcept { state_->status().abort(errc::closed); }

task<result<void>> queue_pair::wait_closed() try {
  return wait_until_ended(state_.share());
} catch (const std::bad_alloc&) {
  return task<result<void>>{detail::no_frame{}};
}

result<void> queue_pair::status() const { return state_->status().health(); }
const protection_domain& queue_pair::domain() const noexcept { return state_->domain(); }
const device& queue_pair::device() const noexcept { return state_->status().info().local_device; }
ibv_qp* queue_pair::native_handle() const noexcept { return state_->native(); }

connection_counters queue_pair::counters() const noexcept {
  connection_counters counted{
      .registered_bytes = state_->rules().domain->registered_bytes.load(std::memory_order_relaxed)};
  state_->add_counters_to(counted);
  return counted;
}

std::uint64_t queue_pair::id() const noexcept { return state_->status().id(); }
std::uint32_t queue_pair::number() const noexcept { return state_->number(); }

transport queue_pair::transport() const noexcept { return state_->status().info().way; }
const std::string& queue_pair::passed_over() const noexcept {
  return state_->status().info().passed_over;
}

const std::string& queue_pair::local_address() const noexcept {
  return state_->status().info().local_address;
}

const std::string& queue_pair::peer_address() const noexcept {
  return state_->status().info().peer_address;
}

std::span<const std::byte> queue_pair::peer_private_data() const noexcept {
  return state_->status().info().peer_private_data;
}

}  // namespace adverb
