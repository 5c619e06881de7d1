#include <adverb/net/connection_request.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <vector>

#include "pending_connection.hpp"

namespace adverb {
namespace {

using detail::pending_connection;

/// Refuses a second answer, and one that `check` found fault with.
result<void> may_answer(const pending_connection& request, literal operation, result<void> check) {
  if (!request.unanswered) {
    check = error{errc::invalid_state}.with_cause("the request was answered before");
  }
  if (check) return {};
  return check.error().with_operation(operation).with_peer(request.info.peer_address);
}

result<queue_pair> prepare_with(pending_connection& request, const detail::queue_pair_setup& setup,
                                const result<void>& check) {
  const result<void> allowed = may_answer(request, "accept from", check);
  if (!allowed) return allowed.error();
  // While it is being made, a failed allocation is the library's.
  detail::endpoint& peer = *request.unanswered;
  const bool is_with_program = std::exchange(peer.is_with_program, false);
  result<queue_pair> made = detail::or_out_of_memory(
      "accept", [&] { return detail::make_queue_pair(std::move(request.unanswered), setup); });
  if (made) peer.is_with_program = is_with_program;
  return made;
}

/// `for_program`: the program gets the queue pair unconnected, and so takes part in the handshake.
task<result<queue_pair>> finish_preparing(result<std::unique_ptr<detail::endpoint>> peer,
                                          detail::queue_pair_setup setup, bool for_program) {
  if (!peer) co_return peer.error();
  detail::endpoint& owned_by_queue_pair = **peer;
  task<result<queue_pair>> making = detail::make_queue_pair_off_reactor(std::move(*peer), setup);
  result<queue_pair> made = co_await making;
  if (made && made->status()) owned_by_queue_pair.is_with_program = for_program;
  co_return made;
}

task<result<queue_pair>> finish_accepting(result<std::unique_ptr<detail::endpoint>> peer,
                                          detail::queue_pair_setup setup,
                                          std::vector<std::byte> private_data) {
  if (!peer) co_return peer.error();
  task<result<queue_pair>> making = detail::make_queue_pair_off_reactor(std::move(*peer), setup);
  result<queue_pair> connection = co_await making;
  if (!connection) co_return connection;
  const result<void> established = co_await connection->establish(private_data);
  if (!established) co_return established.error();
  co_return connection;
}

/// Which answers the request.
result<std::unique_ptr<detail::endpoint>> take_endpoint(pending_connection& request,
                                                        const result<void>& check) {
  const result<void> allowed = may_answer(request, "accept from", check);
  if (!allowed) return allowed.error();
  request.set_with_program(false);
  return std::move(request.unanswered);
}

}  // namespace

task<result<queue_pair>> pending_connection::prepare(const queue_pair_setup* own_setup) {
  const queue_pair_setup& setup = own_setup != nullptr ? *own_setup : listener_setup;
  const bool for_program = unanswered && unanswered->is_with_program;
  return finish_preparing(take_endpoint(*this, setup.check()), setup, for_program);
}

connection_request::connection_request(std::unique_ptr<pending_connection> pending) noexcept
    : pending_(std::move(pending)) {}

connection_request::connection_request(connection_request&& other) noexcept = default;
connection_request& connection_request::operator=(connection_request&& other) noexcept = default;
connection_request::~connection_request() = default;

task<result<queue_pair>> connection_request::accept(std::span<const std::byte> private_data) {
  const result<void> fits = detail::check_private_data(private_data, max_accept_private_data);
  return detail::or_out_of_memory("accept", [&] {
    auto peer = take_endpoint(pending(), fits);
    return finish_accepting(std::move(peer), pending().listener_setup,
                            {private_data.begin(), private_data.end()});
  });
}

result<queue_pair> connection_request::prepare() {
  return prepare_with(pending(), pending().listener_setup, {});
}

result<queue_pair> connection_request::prepare(const queue_pair_options& options) {
  const detail::queue_pair_setup setup{options};
  return prepare_with(pending(), setup, setup.check());
}

task<result<queue_pair>> connection_request::prepare_async() {
  return detail::or_out_of_memory("accept", [&] { return pending().prepare(nullptr); });
}

task<result<queue_pair>> connection_request::prepare_async(const queue_pair_options& options) {
  return detail::or_out_of_memory("accept", [&] {
    const detail::queue_pair_setup setup{options};
    return pending().prepare(&setup);
  });
}

result<void> connection_request::reject(std::span<const std::byte> private_data) {
  result<void> allowed = may_answer(
      pending(), "reject", detail::check_private_data(private_data, max_reject_private_data));
  if (allowed) std::exchange(pending().unanswered, nullptr)->reject(private_data);
  return allowed;
}

std::span<const std::byte> connection_request::peer_private_data() const noexcept {
  return pending().info.peer_private_data;
}

const std::string& connection_request::peer_address() const noexcept {
  return pending().info.peer_address;
}

const device& connection_request::device() const noexcept { return pending().info.local_device; }

pending_connection& connection_request::pending() const noexcept {
  detail::expects(pending_ != nullptr, "a connection request that was moved from must not be used");
  return *pending_;
}

}  // namespace adverb
