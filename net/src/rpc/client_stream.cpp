#include <adverb/net/rpc_client.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/stop.hpp>

#include "rpc_client_state.hpp"
#include "stream_state.hpp"

namespace adverb {
namespace detail {
namespace {

constexpr literal opening_stream = "open a stream to";

/// A stream at its client. It has a call's slot until the server answers.
class client_stream final : public stream_state {
 public:
  client_stream(counted_ptr<rpc_client_state> client, std::uint32_t id, std::uint64_t window_limit)
      : stream_state(client->connection(), role::connecting, id, window_limit),
        client_(std::move(client)) {}

  void expire_at(time_point deadline) noexcept { deadline_.start(deadline); }

 private:
  void on_abort(const error& reason) noexcept override {
    client_->abort_stream(id(), reason == errc::closed ? errc::cancelled : reason);
  }
  void on_ended() noexcept override { deadline_.cancel(); }
  void expire() noexcept {
    note_rare_state("stream past its deadline");
    abort(errc::timed_out);
  }

  counted_ptr<rpc_client_state> client_;
  timer deadline_{callback<>::to<&client_stream::expire>(this)};
};

result<void> check_stream(rpc_client_state& client, std::string_view method,
                          const stream_options& options) noexcept {
  if (!client.has(rpc_feature::streams)) {
    return error{errc::unsupported}.with_cause("the server, or this client, has no streams");
  }
  if (method.size() > longest_method) {
    return error{errc::too_large}.with_cause("a method may have 255 bytes");
  }
  if (client.connection().max_message_bytes() < stream_update::wire_size) {
    return error{errc::too_large}.with_cause("a stream needs a max_message_bytes of at least 32");
  }
  return check_window(options.window_bytes);
}

task<result<rpc_stream>> open_by(counted_ptr<rpc_client_state> client, std::string_view method,
                                 stream_options options, std::optional<time_point> deadline) {
  result<void> ready = check_stream(*client, method, options);
  if (ready) ready = co_await client->admit();
  if (!ready) co_return ready.error();

  const std::uint32_t id = client->open_slot();
  counted_ptr<client_stream> stream;
  try {
    stream = make_counted<client_stream>(client, id, options.window_bytes);
  } catch (const std::bad_alloc&) {
    client->retract(id);
    throw;
  }
  client->attach(*stream);
  if (deadline) stream->expire_at(*deadline);
  const call_header header{.kind = rpc_kind::open,
                           .method_size = static_cast<std::uint8_t>(method.size()),
                           .id = id,
                           .timeout_ns = timeout_until(deadline ? &*deadline : nullptr)};
  const auto wire = header.encode();
  const std::array<std::span<const std::byte>, 2> parts{wire, std::as_bytes(std::span{method})};
  const result<void> sent = co_await client->connection().send(parts);
  if (sent) co_return rpc_stream{counted_ptr<stream_state>{&*stream}};
  client->retract(id);
  co_return sent.error();
}

task<result<rpc_stream>> open_stream(counted_ptr<rpc_client_state> client, std::string_view method,
                                     stream_options options) {
  const std::string& server = client->connection().peer_address();
  const activity doing{opening_stream, &server};
  co_await describe_as{doing};
  std::optional<time_point> deadline;
  if (options.timeout) deadline = deadline_after(*options.timeout);
  task<result<rpc_stream>> opening = or_out_of_memory("", [&] {
    task<result<rpc_stream>> work = open_by(client, method, options, deadline);
    if (deadline) return with_timeout(*options.timeout, std::move(work));
    return work;
  });
  result<rpc_stream> opened = co_await opening;
  if (opened) co_return opened;
  co_return opened.error()
      .with_operation(opening_stream)
      .with_peer(server)
      .with_attachment(not_executed{});
}

}  // namespace
}  // namespace detail

task<result<rpc_stream>> rpc_client::open_stream(std::string_view method,
                                                 stream_options options) try {
  return detail::open_stream(state_.share(), method, options);
} catch (const std::bad_alloc&) {
  return task<result<rpc_stream>>{detail::no_frame{}};
}

}  // namespace adverb
