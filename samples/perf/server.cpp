#include "common/server.hpp"

#include <random>
#include <sstream>

#include "perf/commands.hpp"
#include "perf/trial.hpp"

namespace perf {
namespace {

/// A free one, by the same transports as `main`.
std::string address_beside(const std::string& main) {
  if (main.starts_with("shm://")) return fmt::format("shm://perf-{:x}", std::random_device{}());
  return main.substr(0, main.rfind(':')) + ":0";
}

adverb::task<void> answer_client(std::string main_address, adverb::channel control) {
  const adverb::result<adverb::message> request = co_await control.receive();
  if (!request) co_return;
  std::string name;
  trial how;
  std::istringstream{std::string{request->text()}} >> name >> how.size >> how.depth;
  const test* const wanted = find_test(name);
  if (wanted == nullptr || how.size > max_size || how.depth == 0 || how.depth > max_depth) {
    throw std::runtime_error{"the client asked for an impossible trial"};
  }
  auto answering = wanted->answer(address_beside(main_address), control, how);
  try {
    co_await adverb::when_any(std::move(answering), control.receive());
  } catch (const adverb::exception& failure) {
    // A client that leaves in the middle of a trial is no fault of the server's.
    if (failure.error() != adverb::errc::cancelled && failure.error() != adverb::errc::disconnected)
      throw;
  }
}

}  // namespace

const test* find_test(std::string_view name) noexcept {
  for (const std::span<const test> family : {channel_tests(), verbs_tests()}) {
    const auto found = std::ranges::find(family, name, &test::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

adverb::task<void> serve(std::string address) {
  sample::server_process process;
  auto listener = (co_await adverb::channel::listen(address, {.max_message_bytes = 1024})).value();
  const auto handler = std::bind_front(answer_client, listener.local_address());
  co_await process.run(listener.local_address(), listener.serve(handler));
}

}  // namespace perf
