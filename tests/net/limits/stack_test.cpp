#include <pthread.h>

#include "limits.hpp"

namespace adverb::test {
namespace {

task<> echo_small_and_large() {
  channel_listener server = co_await listening_for_channels();
  auto use = [&]() -> task<> {
    channel client =
        must(co_await channel::connect(server.local_address(), usual_channel_options()));
    for (const std::size_t size : {std::uint64_t{100}, mib}) co_await check_echoed(client, size);
  };
  co_await while_serving(server.serve(echo_messages), use());
}

// glibc takes the program's thread-local storage out of that stack.
PLAIN_CONFORMANCE_CASE("a reactor runs on a thread with a stack of 128 KiB") {
  const auto body = [](void* /*argument*/) -> void* {
    CHECK_NOTHROW(run(echo_small_and_large));
    return nullptr;
  };
  pthread_attr_t attributes{};
  REQUIRE(::pthread_attr_init(&attributes) == 0);
  REQUIRE(::pthread_attr_setstacksize(&attributes, 128 * kib) == 0);
  pthread_t thread{};
  const int status = ::pthread_create(&thread, &attributes, body, nullptr);
  ::pthread_attr_destroy(&attributes);
  REQUIRE(status == 0);
  REQUIRE(::pthread_join(thread, nullptr) == 0);
}

}  // namespace
}  // namespace adverb::test
