#pragma once

#include <random>

#include "support/process.hpp"

namespace adverb::test {

struct resp_store {
  static task<resp_store> start(std::string_view options, std::string_view launcher = "") {
    const std::string command = fmt::format("{} adverb-kv serve {} --resp 127.0.0.1:0 {}", launcher,
                                            address_under_test(), options);
    running_server server = co_await await_listening(process{command});
    constexpr std::string_view announcement = "\nresp on 127.0.0.1:";
    co_await eventually(
        [&] { return server.program.output().find(announcement) != std::string::npos; });
    const std::string printed = server.program.output();
    const int port = std::stoi(printed.substr(printed.find(announcement) + announcement.size()));
    resp_store made{std::move(server), static_cast<std::uint16_t>(port)};
    co_return made;
  }

  running_server server;
  std::uint16_t port;
};

/// Writes all of `script`, in pieces of up to `piece` bytes, and only then reads to the end.
inline task<std::string> replies_to(std::uint16_t port, std::string script,
                                    std::size_t piece = SIZE_MAX) {
  const socket_address where = must(socket_address::parse("127.0.0.1", port));
  result<stream_socket> socket = co_await stream_socket::connect(where);
  while (socket == errc::refused) {
    must(co_await sleep_for(5ms));
    socket = co_await stream_socket::connect(where);
  }
  std::minstd_rand random;
  for (std::string_view rest = script; !rest.empty();) {
    const std::string_view next = rest.substr(0, 1 + (random() % piece));
    must(co_await socket.value().write_all(std::as_bytes(std::span{next})));
    rest.remove_prefix(next.size());
  }
  std::string replies;
  std::string chunk(64 * kib, '\0');
  for (std::size_t count = 1; count > 0; replies.append(chunk, 0, count)) {
    count = (co_await socket->read_some(std::as_writable_bytes(std::span{chunk}))).value_or(0);
  }
  co_return replies;
}

inline std::string as_array(const std::vector<std::string>& words) {
  std::string wire = fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) wire += fmt::format("${}\r\n{}\r\n", word.size(), word);
  return wire;
}

}  // namespace adverb::test
