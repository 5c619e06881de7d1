#include "support/connection.hpp"

namespace adverb::test {

connection::connection(queue_pair connected, queue_pair accepted, std::uint64_t bytes)
    : local(must(connected.domain().allocate(bytes, access::read_target))),
      target(must(accepted.domain().allocate(bytes, any_access))),
      client(std::move(connected)),
      server(std::move(accepted)),
      remote(must(server.describe(target))) {}

task<connection> connected(std::uint64_t bytes, queue_pair_options options) {
  const std::string at = address_under_test();
  listener server = must(co_await listen(at, options));
  co_return co_await connected_to(server, bytes, options);
}

task<connection> connected_to(listener& server, std::uint64_t bytes, queue_pair_options options) {
  auto [client, accepted] = co_await when_all(connect(server.local_address(), options),
                                              with_timeout(options.timeout, server.accept()));
  queue_pair near = must(std::move(client));
  co_return connection{std::move(near), must(std::move(accepted)), bytes};
}

queue_pair_options with_depth(std::uint32_t depth) {
  queue_pair_options options = usual_options();
  options.send_depth = options.receive_depth = depth;
  return options;
}

task<receive_request> posted_receive(queue_pair& qp, registered_slice into) {
  receive_request request = qp.prepare_recv(into);
  must(request.post());
  co_await yield();
  co_return request;
}

task<> check_alive(connection& link) {
  const region near = must(link.client.domain().allocate(512, access::read_target));
  const region far = must(link.server.domain().allocate(512, any_access));
  const remote_slice window = must(link.server.describe(far.slice(256, 256)));
  fill(near.slice(0, 256).bytes(), 1);

  receive_request receive = co_await posted_receive(link.server, far.slice(0, 256));
  must(co_await link.client.send(near.slice(0, 255)));
  const work_completion received = must(co_await receive.completion());
  CHECK(received.byte_length() == 255);
  CHECK(holds(far.slice(0, 255).bytes(), 1));

  must(co_await link.client.write(near.slice(0, 256), window));
  must(co_await link.client.read(near.slice(256, 256), window));
  CHECK(holds(near.slice(256, 256).bytes(), 1));
}

task<> check_ended(queue_pair& qp) {
  must(co_await qp.wait_closed());
  CHECK_FALSE(qp.status().has_value());
  CHECK(qp.native_handle() == nullptr);
  must_fail(co_await qp.send(registered_slice{}), {errc::disconnected, errc::closed});
  must_fail(co_await qp.recv(registered_slice{}), {errc::disconnected, errc::closed});
}

task<outcome> interrupted(task<outcome> work, std::function<void()>& action) {
  auto interrupt = [&]() -> task<> {
    co_await yield();
    action();
  };
  auto both = co_await when_all(std::move(work), interrupt());
  co_return std::move(std::get<0>(both));
}

}  // namespace adverb::test
