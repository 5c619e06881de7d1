#include "common/server.hpp"

#include <adverb/adverb.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "common/payload.hpp"
#include "echo/echo.hpp"

namespace echo {
namespace {

using adverb::errc;
using adverb::error;
using adverb::result;
using adverb::task;

/// For the buffers of all clients together.
constexpr std::uint64_t memory_limit_bytes = std::uint64_t{1} << 30U;

/// The size that a greeting asks for. Nothing in it is trusted.
result<std::uint64_t> requested_size(std::string_view greeting) {
  const error foreign = error{errc::protocol_violation}.with_cause("not a client of adverb-echo");
  if (!greeting.starts_with(greeting_prefix)) return foreign;
  greeting.remove_prefix(greeting_prefix.size());

  std::uint64_t size = 0;
  const auto [end, problem] = std::from_chars(greeting.begin(), greeting.end(), size);
  if (problem != std::errc{} || end != greeting.end()) return foreign;
  if (size > max_message_bytes) {
    return error{errc::too_large}.with_cause(
        fmt::format("a message has at most {} bytes", max_message_bytes));
  }
  return size;
}

/// Accepts the connection and echoes until it ends. The two buffers take turns: while one goes
/// back to the client, the other is already waiting for the next message.
task<result<void>> echo_messages(adverb::queue_pair& qp, adverb::registered_slice incoming,
                                 adverb::registered_slice outgoing) {
  adverb::receive_request receive = qp.prepare_recv(incoming);
  if (const auto posted = receive.post(); !posted) co_return posted;
  const auto accepted = co_await qp.establish();
  if (!accepted) co_return accepted;

  for (;;) {
    const auto received = co_await adverb::with_timeout(sample::idle_limit, receive.completion());
    if (!received) co_return received.error();

    std::swap(incoming, outgoing);
    receive[0].sge(0).set(incoming);
    if (const auto posted = receive.post(); !posted) co_return posted;

    const adverb::registered_slice reply = outgoing.slice(0, received->byte_length());
    const auto sent = co_await adverb::with_timeout(sample::idle_limit, qp.send(reply));
    if (!sent) co_return sent.error();
  }
}

/// The memory comes before the queue pair, while a failure can still reach the client as the
/// reason for its rejection.
task<result<void>> echo_with_buffers(adverb::connection_request& request, std::uint64_t size) {
  const auto domain = adverb::protection_domain::create({&request.device(), 1});
  if (!domain) co_return domain.error();
  const auto buffers = domain->allocate(2 * size);
  if (!buffers) co_return buffers.error();

  auto qp = request.prepare({.domain = &*domain, .rnr_retry = 0});
  if (!qp) co_return qp.error();
  co_return co_await echo_messages(*qp, buffers->slice(0, size), buffers->slice(size, size));
}

task<result<void>> serve_client(adverb::connection_request& request, adverb::semaphore& memory) {
  const auto requested = requested_size(sample::text_of(request.private_data()));
  if (!requested) co_return requested.error();

  const std::uint64_t size = std::max<std::uint64_t>(*requested, 1);  // No region is empty.
  if (!memory.try_acquire(2 * size)) {
    co_return error{errc::out_of_resources}.with_cause("other clients hold the server's memory");
  }
  const auto outcome = co_await echo_with_buffers(request, size);
  memory.release(2 * size);
  co_return outcome;
}

}  // namespace

task<void> serve(std::string address) {
  adverb::semaphore memory{memory_limit_bytes};
  const sample::client_handler handler = [&memory](adverb::connection_request& request) {
    return serve_client(request, memory);
  };
  co_await sample::serve_until_signal(address, handler);
}

}  // namespace echo
