#include "common/server.hpp"

#include <adverb/adverb.hpp>

#include <algorithm>
#include <utility>

#include "common/accept_loop.hpp"
#include "common/output.hpp"
#include "common/payload.hpp"
#include "operations/operations.hpp"

namespace operations {
namespace {

constexpr std::size_t max_clients = 256;
/// An idle queue pair never notices that its peer's host has died.
constexpr std::chrono::minutes idle_limit{5};

/// Accepts the connection and sends messages back until it ends. READ and WRITE need no code
/// here, because the device serves them.
adverb::task<adverb::result<void>> answer(adverb::queue_pair& qp, adverb::remote_slice window) {
  const auto buffers = qp.domain().allocate(2 * slot_bytes);
  if (!buffers) co_return buffers.error();
  const adverb::registered_slice message = buffers->slice(0, slot_bytes);
  const adverb::registered_slice reply = buffers->slice(slot_bytes, slot_bytes);

  // The client may send as soon as it is accepted, and again as soon as it has a reply.
  adverb::receive_request receive = qp.prepare_recv(message);
  if (const auto posted = receive.post(); !posted) co_return posted;
  const auto welcome = window.encode();
  const auto accepted = co_await qp.establish(welcome);
  if (!accepted) co_return accepted;

  for (;;) {
    const auto received = co_await adverb::with_timeout(idle_limit, receive.completion());
    if (!received) co_return received.error();
    std::ranges::copy(message.bytes(), reply.bytes().begin());
    if (const auto posted = receive.post(); !posted) co_return posted;

    const auto sent =
        co_await adverb::with_timeout(idle_limit, qp.send(reply.slice(0, received->byte_length())));
    if (!sent) co_return sent.error();
  }
}

adverb::task<adverb::result<void>> serve_client(adverb::connection_request& request) {
  // The connection gets a protection domain of its own, so no other client can use the key.
  auto qp = request.prepare({.rnr_retry = 0});
  if (!qp) co_return qp.error();

  const auto window = qp->domain().allocate(
      slot_count * slot_bytes, adverb::access::remote_read | adverb::access::remote_write);
  if (!window) co_return window.error();
  for (std::uint64_t slot = 0; slot < slot_count; ++slot) {
    sample::fill_pattern(window->bytes().subspan(slot * slot_bytes, slot_bytes), slot);
  }

  const auto described = qp->describe(*window);
  if (!described) co_return described.error();
  const auto outcome = co_await answer(*qp, *described);
  qp->abort();  // Before the window goes, which the client may still be using.
  co_return outcome;
}

adverb::task<void> attend(adverb::connection_request request, adverb::semaphore& places) {
  if (!places.try_acquire()) co_return;  // Dropping the request rejects it.
  try {
    const auto served = co_await serve_client(request);
    if (!served && served != adverb::errc::disconnected && served != adverb::errc::cancelled) {
      sample::log("client {}: {}", request.peer_address(), served.error());
    }
  } catch (const std::bad_alloc&) {
    static sample::log_once log_shortage;
    log_shortage("out of memory: dropping clients");
  }
  places.release();
}

}  // namespace

adverb::task<void> serve(std::string address) {
  sample::server_process process;
  adverb::listener listener = (co_await adverb::listen(address)).value();
  adverb::semaphore places{max_clients};
  const auto attend_one = [&places](adverb::connection_request request) {
    return attend(std::move(request), places);
  };
  const auto take_clients = [&](adverb::scope& clients) {
    return sample::take_requests(clients, listener, attend_one);
  };
  co_await process.run(listener.local_address(), adverb::with_scope(take_clients));
}

}  // namespace operations
