#include "kv/valkey_client.hpp"

#include <charconv>

#include "kv/resp_reply.hpp"
#include "kv/valkey_stream.hpp"

namespace kv {
namespace {

using adverb::errc;
using adverb::error;
using adverb::result;
using adverb::task;

constexpr std::size_t longest_line = std::size_t{64} << 10U;
/// Valkey's own default limit.
constexpr std::size_t longest_string = std::size_t{512} << 20U;
constexpr std::size_t piece_bytes = std::size_t{64} << 10U;

task<result<void>> send_command(valkey_stream& server, const std::vector<std::string>& words,
                                adverb::duration timeout) {
  std::string wire;
  resp::append_number(wire, '*', std::ssize(words));
  for (const std::string& word : words) resp::append_bulk(wire, word);
  for (std::size_t sent = 0; sent < wire.size(); sent += piece_bytes) {
    const std::string_view piece = std::string_view{wire}.substr(sent, piece_bytes);
    ADVERB_CO_TRY(
        co_await adverb::with_timeout(timeout, server.write_all(std::as_bytes(std::span{piece}))));
  }
  co_return {};
}

task<result<resp_value>> receive_reply(valkey_stream& server, adverb::duration timeout) {
  std::string wire;
  std::string piece(piece_bytes, '\0');
  for (;;) {
    ADVERB_CO_TRY(const std::size_t count,
                  co_await adverb::with_timeout(
                      timeout, server.read_some(std::as_writable_bytes(std::span{piece}))));
    wire.append(piece, 0, count);
    ADVERB_CO_TRY(std::optional<resp_value> reply, resp_value::parse(wire));
    if (reply) co_return std::move(*reply);
  }
}

task<result<resp_value>> exchange(valkey_stream& server, const std::vector<std::string>& words,
                                  adverb::duration timeout) {
  ADVERB_CO_TRY(co_await send_command(server, words, timeout));
  ADVERB_CO_TRY(resp_value reply, co_await receive_reply(server, timeout));
  if (!reply.is_error) co_return reply;
  const std::string& text = *reply.text;
  const bool is_denial =
      text.starts_with("NOAUTH") || text.starts_with("WRONGPASS") || text.starts_with("NOPERM");
  co_return error{is_denial ? errc::permission_denied : errc::remote_failure}.with_cause(
      "the server says {:?}", text);
}

}  // namespace

result<std::optional<resp_value>> resp_value::parse(std::string_view wire) {
  const error malformed{errc::protocol_violation};
  const std::size_t line_bytes = wire.substr(0, longest_line).find("\r\n");
  if (line_bytes == std::string_view::npos) {
    if (wire.size() < longest_line) return std::nullopt;
    return malformed.with_cause("a line of its reply has no end");
  }
  const char kind = wire.front();
  const std::string_view line = wire.substr(1, line_bytes - 1);
  if (kind == '+' || kind == '-' || kind == ':') return resp_value{kind == '-', std::string{line}};
  if (kind != '$') return malformed.with_cause("its reply starts with {:?}", kind);
  if (line == "-1") return resp_value{};

  std::size_t length = 0;
  const auto [end, problem] = std::from_chars(line.data(), line.data() + line.size(), length);
  if (problem != std::errc{} || end != line.data() + line.size() || length > longest_string) {
    return malformed.with_cause("its reply has no length from 0 to {}", longest_string);
  }
  const std::string_view rest = wire.substr(line_bytes + 2);
  if (rest.size() < length + 2) return std::nullopt;
  if (rest.substr(length, 2) != "\r\n")
    return malformed.with_cause("its reply outgrows its length");
  return resp_value{false, std::string{rest.substr(0, length)}};
}

task<result<std::optional<std::string>>> call_valkey(std::string address,
                                                     std::vector<std::string> command,
                                                     valkey_call_options options) {
  adverb::queue_pair_options setup = valkey_stream::options();
  setup.timeout = options.timeout;
  ADVERB_CO_TRY(adverb::queue_pair connection, co_await adverb::prepare_connection(address, setup));

  std::optional<result<resp_value>> reply;
  const valkey_stream::user use = [&](valkey_stream& server) -> task<result<void>> {
    if (options.password) {
      const std::vector<std::string> login{"AUTH", *options.password};
      reply = co_await exchange(server, login, options.timeout);
    }
    if (!reply || *reply) reply = co_await exchange(server, command, options.timeout);
    co_return {};
  };
  valkey_traffic traffic;
  auto running =
      valkey_stream::run(std::move(connection), valkey_stream::role::client, traffic, use);
  const result<void> ran = co_await running;
  // A reply is returned even if the connection failed afterwards.
  if (!reply) co_return ran.error();
  if (!*reply) co_return reply->error().with_operation("call").with_peer(address);
  co_return std::move((*reply)->text);
}

}  // namespace kv
