#pragma once

#include "calling.hpp"

namespace adverb::test {

using stream_task = task<result<void>>;

inline stream_task echo_stream(rpc_context& /*call*/, rpc_stream& stream) {
  for (;;) {
    const result<message> next = co_await stream.receive();
    if (!next) co_return next == errc::end_of_stream ? result<void>{} : next.error();
    const result<void> sent = co_await stream.send(next->bytes());
    if (!sent) co_return sent;
  }
}

/// Sends messages of one size until that fails, and counts their bytes.
inline stream_task flood(rpc_stream& stream, std::size_t size, std::size_t& bytes) {
  const std::vector<std::byte> content = pattern(size, size);
  for (;; bytes += size) {
    const result<void> sent = co_await stream.send(content);
    if (!sent) co_return sent;
  }
}

inline task<> expect_text(rpc_stream& stream, std::string text) {
  const message got = must(co_await stream.receive());
  CHECK(got.text() == text);
}

/// Makes calls until `count` has stayed the same over many round trips.
inline task<> until_steady(rpc_client& client, const std::size_t& count) {
  for (int steady = 0; steady < 20;) {
    const std::size_t before = count;
    co_await check_callable(client);
    steady = count == before ? steady + 1 : 0;
  }
}

}  // namespace adverb::test
