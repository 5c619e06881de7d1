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
/// An idle queue pair does not detect that its peer's host has died, so idle clients time out.
constexpr std::chrono::minutes idle_limit{5};

/// Accepts the connection and sends messages back until it ends. READ and WRITE need no code
/// here, because the device serves them.
adverb::task<adverb::result<void>> answer(adverb::queue_pair& qp, adverb::remote_slice exposed) {
  ADVERB_CO_TRY(const adverb::region buffers, qp.domain().allocate(2 * slot_bytes));
  const adverb::registered_slice message = buffers.slice(0, slot_bytes);
  const adverb::registered_slice reply = buffers.slice(slot_bytes, slot_bytes);

  // The client may send as soon as it is accepted, and again as soon as it has a reply, so the
  // receive is posted before each of those steps.
  adverb::receive_request receive = qp.prepare_recv(message);
  ADVERB_CO_TRY(receive.post());
  const auto welcome = exposed.encode();
  ADVERB_CO_TRY(co_await qp.establish(welcome));

  for (;;) {
    ADVERB_CO_TRY(const auto received,
                  co_await adverb::with_timeout(idle_limit, receive.completion()));
    std::ranges::copy(message.bytes(), reply.bytes().begin());
    ADVERB_CO_TRY(receive.post());

    ADVERB_CO_TRY(
        co_await adverb::with_timeout(idle_limit, qp.send(reply.slice(0, received.byte_length()))));
  }
}

adverb::task<adverb::result<void>> serve_client(adverb::connection_request& request) {
  // The connection gets its own protection domain, so no other client can use the rkey.
  ADVERB_CO_TRY(adverb::queue_pair qp, request.prepare({.rnr_retry = 0}));

  ADVERB_CO_TRY(const adverb::region memory,
                qp.domain().allocate(slot_count * slot_bytes,
                                     adverb::access::remote_read | adverb::access::remote_write));
  for (std::uint64_t slot = 0; slot < slot_count; ++slot) {
    sample::fill_pattern(memory.bytes().subspan(slot * slot_bytes, slot_bytes), slot);
  }

  ADVERB_CO_TRY(const adverb::remote_slice described, qp.describe(memory));
  const auto outcome = co_await answer(qp, described);
  qp.abort();  // The client must lose access before the region is freed.
  co_return outcome;
}

adverb::task<void> attend(adverb::connection_request request, adverb::semaphore& places) {
  if (!places.try_acquire()) co_return;  // Destroying the request rejects it.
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

adverb::task<adverb::result<void>> serve(std::string address) {
  sample::server_process process;
  ADVERB_CO_TRY(adverb::listener listener, co_await adverb::listen(address));
  adverb::semaphore places{max_clients};
  const auto attend_one = [&places](adverb::connection_request request) {
    return attend(std::move(request), places);
  };
  const auto take_clients = [&](adverb::scope& clients) {
    return sample::take_requests(clients, listener, attend_one);
  };
  co_await process.run(listener.local_address(), adverb::with_scope(take_clients));
  co_return {};
}

}  // namespace operations
