#include "rail_handshake.hpp"

#include <adverb/net/connect.hpp>
#include <adverb/runtime/stop.hpp>

namespace adverb::detail::transfers {

rail_connections::rail_connections(rail_connections&& other) noexcept
    : link(std::exchange(other.link, std::nullopt)),
      connection(std::exchange(other.connection, std::nullopt)),
      greeting(std::move(other.greeting)),
      round_trip(other.round_trip) {}

rail_connections::~rail_connections() {
  if (link) link->abort();
}

task<result<void>> greet_owner(rail_connections& ends, const route& way, channel_options options,
                               std::optional<transport> only, random_id initiator) {
  options.connection.source = way.source;
  if (only) options.connection.transports = {*only};
  result<channel> link = co_await channel::connect(way.address, options);
  if (!link) co_return link.error();
  ends.link = std::move(*link);

  const wire_bytes greeting = hello{initiator}.encode();
  const time_point sent_at = now();
  const result<void> sent = co_await ends.link->send(greeting);
  if (!sent) co_return sent;
  const result<message> answer =
      co_await with_timeout(options.connection.timeout, ends.link->receive());
  if (answer == errc::end_of_stream) {
    co_return error{errc::protocol_violation}.with_cause(
        "the listener hung up; is it a transfer engine?");
  }
  if (!answer) co_return answer.error();
  ends.round_trip = now() - sent_at;
  result<welcome> welcomed = welcome::decode(answer->bytes());
  if (!welcomed) co_return welcomed.error();
  ends.greeting = std::move(*welcomed);
  co_return {};
}

task<result<void>> attach_queue_pair(rail_connections& ends, const route& way,
                                     queue_pair_options options) {
  options.source = way.source;
  options.transports = {ends.link->transport()};
  const wire_bytes ticket = ends.greeting.ticket.encode();
  result<queue_pair> connection = co_await connect(way.address, options, ticket);
  if (!connection) co_return connection.error();
  ends.connection = std::move(*connection);
  const result<message> attached = co_await with_timeout(options.timeout, ends.link->receive());
  if (!attached) co_return attached.error();
  co_return {};
}

}  // namespace adverb::detail::transfers
