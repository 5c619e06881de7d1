#include "common/client.hpp"

#include <adverb/adverb.hpp>

#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "common/payload.hpp"
#include "echo/echo.hpp"

namespace echo {
namespace {

using adverb::result;
using adverb::task;

task<adverb::queue_pair> connect(std::string address, client_options options) {
  const std::string greeting = fmt::format("{}{}", greeting_prefix, options.size);
  const adverb::queue_pair_options setup{
      .source = options.source, .timeout = options.timeout, .rnr_retry = 0};
  auto qp = co_await adverb::connect(address, setup, sample::bytes_of(greeting));
  if (!qp) throw adverb::exception{sample::with_reason(qp.error())};
  co_return std::move(*qp);
}

/// Gives the reply's completion. A stop ends a wait for `completion()` at once, where `execute()`
/// would give a silent server the grace period first.
task<result<adverb::work_completion>> round_trip(adverb::send_request& send,
                                                 adverb::receive_request& receive) {
  if (const auto posted = receive.post(); !posted) co_return posted.error();
  if (const auto posted = send.post(); !posted) co_return posted.error();
  const auto sent = co_await send.completion();
  if (!sent) co_return sent;
  co_return co_await receive.completion();
}

}  // namespace

task<void> send(std::string address, client_options options) {
  adverb::queue_pair qp = co_await connect(address, options);
  fmt::print("connected to {} from {} on device {}\n", qp.peer_address(), qp.local_address(),
             qp.device().name());
  std::fflush(stdout);

  // The byte at the end keeps the region from being empty.
  const adverb::region buffers = qp.domain().allocate((2 * options.size) + 1).value();
  const adverb::registered_slice message = buffers.slice(0, options.size);
  const adverb::registered_slice reply = buffers.slice(options.size, options.size);
  adverb::send_request send_message = qp.prepare_send(message);
  adverb::receive_request receive_reply = qp.prepare_recv(reply);

  std::chrono::duration<double, std::micro> total{};
  for (std::uint64_t done = 0; done < options.count; ++done) {
    sample::fill_pattern(message.bytes(), done);

    const adverb::time_point start = adverb::now();
    const auto received =
        co_await adverb::with_timeout(options.timeout, round_trip(send_message, receive_reply));
    total += adverb::now() - start;

    const result<void> checked =
        received ? sample::verify(reply.bytes().first(received->byte_length()), message.bytes())
                 : received.error();
    if (!checked) {
      throw std::runtime_error{
          fmt::format("message {} of {}: {}", done + 1, options.count, checked.error())};
    }
  }

  fmt::print("{} x {} bytes echoed and verified; mean round trip {:.1f} us\n", options.count,
             options.size, total.count() / static_cast<double>(options.count));
}

}  // namespace echo
