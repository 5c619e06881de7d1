#pragma once

// Whole lives of connections. A client's awaits nothing but the library's own calls, so that it can
// run while allocations fail, and it gives its first error.

#include "support/channel_pair.hpp"

#include <array>
#include <string>
#include <vector>

namespace adverb::test {

/// What a client needs, all made beforehand.
struct visit {
  std::string address;
  channel_options options = usual_channel_options();
  std::vector<std::byte> large = pattern(100'000, 1);
  std::vector<std::byte> lent = std::vector<std::byte>(50'000);
};

/// A server, and what a client does with it.
class service : adverb::detail::pinned {
 public:
  virtual ~service() = default;
  /// On the server's reactor, until it is stopped.
  virtual task<result<void>> serve(channel_listener& listener, serve_options options) = 0;
  virtual task<result<void>> use(visit& own) const = 0;
};

inline error wrong_bytes() noexcept { return {errc::protocol_violation, "compare the bytes"}; }

class echo_service final : public service {
 public:
  task<result<void>> serve(channel_listener& listener, serve_options options) override {
    return listener.serve(echo_messages, options);
  }

  task<result<void>> use(visit& own) const override {
    result<channel> server = co_await channel::connect(own.address, own.options);
    if (!server) co_return server.error();
    for (const std::size_t size : {std::size_t{100}, std::size_t{20'000}, own.large.size()}) {
      const result<void> sent = co_await server->send(std::span{own.large}.first(size));
      if (!sent) co_return sent;
      const result<message> got = co_await server->receive();
      if (!got) co_return got.error();
      if (got->size() != size || !holds(got->bytes(), 1)) co_return wrong_bytes();
    }
    co_return co_await server->close();
  }
};

class rpc_service final : public service {
 public:
  rpc_service() {
    methods_.handle(
        "echo", [](rpc_context&, message request) -> task<result<message>> { co_return request; });
    methods_.handle("copy", [](rpc_context&, message request) -> task<result<message>> {
      co_await yield();
      co_return message::copy_of(request.bytes());
    });
    methods_.handle("wait", [](rpc_context&, message) -> task<result<message>> {
      co_return (co_await sleep_for(1h)).error();
    });
    methods_.handle("fill", fill);
  }

  task<result<void>> serve(channel_listener& listener, serve_options options) override {
    return listener.serve(methods_, options);
  }

  task<result<void>> use(visit& own) const override {
    result<rpc_client> server = co_await rpc_client::connect(own.address, own.options);
    if (!server) co_return server.error();
    for (const char* const method : {"echo", "copy"}) {
      for (const std::size_t size : {std::size_t{100}, own.large.size()}) {
        const result<message> reply =
            co_await server->call(method, std::span{own.large}.first(size));
        if (!reply) co_return reply.error();
        if (reply->size() != size || !holds(reply->bytes(), 1)) co_return wrong_bytes();
      }
    }
    const result<message> unknown = co_await server->call("none of that name");
    if (unknown != errc::unsupported) co_return unknown.error();
    const result<message> late = co_await server->call("wait", {}, {.timeout = 1ms});
    if (late != errc::timed_out) co_return late.error();
    const std::array lent{lent_memory{own.lent, access::remote_write}};
    const result<message> filled = co_await server->call("fill", {}, {.grants = lent});
    if (!filled) co_return filled.error();
    if (own.lent.back() != std::byte{7}) co_return wrong_bytes();
    co_return co_await server->channel().close();
  }

 private:
  static task<result<message>> fill(rpc_context& call, message /*request*/) {
    const result<region> block = call.channel().domain().allocate(call.grant(0).size());
    if (!block) co_return block.error();
    std::ranges::fill(block->bytes(), std::byte{7});
    const auto written = co_await call.channel().write(*block, call.grant(0));
    if (!written) co_return written.error();
    const result<void> released = co_await call.channel().release(call.grant(0));
    if (!released) co_return released.error();
    co_return message{};
  }

  rpc_server methods_;
};

class stream_service final : public service {
 public:
  stream_service() { methods_.handle_stream("mirror", mirror); }

  task<result<void>> serve(channel_listener& listener, serve_options options) override {
    return listener.serve(methods_, options);
  }

  task<result<void>> use(visit& own) const override {
    result<rpc_client> server = co_await rpc_client::connect(own.address, own.options);
    if (!server) co_return server.error();
    result<rpc_stream> stream = co_await server->open_stream("mirror", {.timeout = 1h});
    if (!stream) co_return stream.error();
    const std::array sizes{std::size_t{100}, std::size_t{5000}, std::size_t{9}, own.large.size()};
    for (const std::size_t size : sizes) {
      const result<void> sent = co_await stream->send(std::span{own.large}.first(size));
      if (!sent) co_return sent;
    }
    for (const std::size_t size : sizes) {
      const result<message> got = co_await stream->receive();
      if (!got) co_return got.error();
      if (got->size() != size || !holds(got->bytes(), 1)) co_return wrong_bytes();
    }
    co_return co_await stream->close();
  }

 private:
  static task<result<void>> mirror(rpc_context& /*call*/, rpc_stream& stream) {
    for (;;) {
      const result<message> next = co_await stream.receive();
      if (!next) co_return next == errc::end_of_stream ? result<void>{} : next.error();
      const result<void> sent = co_await stream.send(next->bytes());
      if (!sent) co_return sent;
    }
  }

  rpc_server methods_;
};

/// A producer that provides one key again and again.
class rendezvous_service final : public service {
 public:
  task<result<void>> serve(channel_listener& listener, serve_options options) override {
    rendezvous table;
    auto race = co_await when_any(listener.serve(table, options), keep_providing(table));
    co_return std::get<0>(race.results);
  }

  task<result<void>> use(visit& own) const override {
    rendezvous_options options;
    options.channel = own.options;
    result<rendezvous_client> producer = co_await rendezvous_client::connect(own.address, options);
    if (!producer) co_return producer.error();
    result<transfer_path> got = error{errc::already_exists};
    // The producer may not have heard yet that the last consumer has gone.
    while (got == errc::already_exists) got = co_await producer->recv_buf("key", own.lent);
    if (!got) co_return got.error();
    if (!holds(own.lent, 2)) co_return wrong_bytes();
    co_return co_await producer->channel().close();
  }

 private:
  task<> keep_providing(rendezvous& table) {
    for (result<void> going; going;) {
      const result<void> provided = co_await table.provide("key", provided_);
      going = co_await sleep_for(provided == errc::out_of_resources ? 1ms : 0ms);
    }
  }

  std::vector<std::byte> provided_ = pattern(50'000, 2);
};

}  // namespace adverb::test
