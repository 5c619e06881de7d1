#include <fmt/format.h>

#include <stdexcept>
#include <vector>

#include "common/output.hpp"
#include "common/payload.hpp"
#include "echo/echo.hpp"

namespace echo {
namespace {

using adverb::result;
using adverb::task;

task<result<adverb::message>> round_trip(adverb::channel& server,
                                         std::span<const std::byte> bytes) {
  ADVERB_CO_TRY(co_await server.send(bytes));
  co_return co_await server.receive();
}

}  // namespace

task<result<void>> send(std::string address, client_options options) {
  const adverb::channel_options setup{
      .connection = {.source = options.source, .timeout = options.timeout},
      .secret = options.secret};
  ADVERB_CO_TRY(adverb::channel server, co_await adverb::channel::connect(address, setup));
  fmt::print("connected to {} from {}; transport {}, device {}\n", server.peer_address(),
             server.local_address(), to_string(server.transport()), server.device().name());
  if (!server.passed_over().empty()) fmt::print("passed over {}\n", server.passed_over());
  sample::flush_output();

  std::vector<std::byte> message(options.size);
  std::chrono::duration<double, std::micro> total{};
  for (std::uint64_t done = 0; done < options.count; ++done) {
    sample::fill_pattern(message, done);
    const adverb::time_point start = adverb::now();
    const auto reply = co_await adverb::with_timeout(options.timeout, round_trip(server, message));
    total += adverb::now() - start;
    const result<void> checked = reply ? sample::verify(reply->bytes(), message) : reply.error();
    if (!checked) {
      server.abort();
      throw std::runtime_error{
          fmt::format("message {} of {}: {}", done + 1, options.count, checked.error())};
    }
  }
  fmt::print("{} x {} bytes echoed and verified; mean round trip {:.1f} us\n", options.count,
             options.size, total.count() / static_cast<double>(options.count));
  co_return {};
}

}  // namespace echo
