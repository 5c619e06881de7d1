#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <sys/socket.h>

#include <cerrno>
#include <set>

#include "support/connection.hpp"
#include "transport/tcp/socket_link.hpp"

namespace adverb::test {
namespace {

namespace inner = adverb::detail;

/// A built-in queue pair with nothing of the library above it, and a completion queue of its own.
class bare_end final : inner::endpoint_observer {
 public:
  static constexpr std::uint32_t depth = 4;

  bare_end(std::unique_ptr<inner::endpoint> connection, std::uint32_t completion_depth)
      : completions_(must(driver_.create_completion_queue(channel_, completion_depth, nullptr))),
        endpoint_(std::move(connection)) {
    ibv_qp_init_attr attributes{.cap = {depth, depth, 1, 1, 16}};
    native = must(
        endpoint_->create_queue_pair({domain_, completions_, completions_}, attributes, *this));
  }

  void establish() { must(endpoint_->establish({.rnr_retry = 0}, {})); }

  /// Posts an empty WRITE, or with `key` one of a byte that no region covers.
  int write(std::uint64_t id, unsigned flags, std::optional<std::uint32_t> key = {}) const {
    ibv_sge element{.addr = 8, .length = 1, .lkey = key.value_or(0)};
    ibv_send_wr request{.wr_id = id,
                        .sg_list = &element,
                        .num_sge = key ? 1 : 0,
                        .opcode = IBV_WR_RDMA_WRITE,
                        .send_flags = flags};
    ibv_send_wr* refused = nullptr;
    const int status = ibv_post_send(native, &request, &refused);
    CHECK(refused == (status == 0 ? nullptr : &request));
    return status;
  }

  void arm() const { REQUIRE(ibv_req_notify_cq(completions_.get(), 0) == 0); }

  /// Waits for the event that `arm` asked for.
  task<> notified() {
    must(co_await readable(channel_->fd));
    CHECK(take_event() == completions_.get());
    CHECK(take_event() == nullptr);
  }

  ibv_cq* take_event() { return driver_.take_completion_event(*channel_); }
  int poll() { return ibv_poll_cq(completions_.get(), depth, polled.data()); }

  ibv_qp* native = nullptr;
  std::array<ibv_wc, depth> polled{};
  event established;

 private:
  void on_established() noexcept override { established.set(); }
  void on_failure(const error& /*reason*/) noexcept override {}

  device device_ = device::builtin();
  inner::driver& driver_ = inner::driver::of(device_);
  std::shared_ptr<ibv_pd> domain_ = must(driver_.create_domain());
  std::shared_ptr<ibv_comp_channel> channel_ = must(driver_.create_channel());
  std::shared_ptr<ibv_cq> completions_;
  std::unique_ptr<inner::endpoint> endpoint_;
};

struct bare_connection {
  explicit bare_connection(std::uint32_t completion_depth = 16) {
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    far_socket.emplace(file_descriptor{ends[1]});
    near.emplace(inner::make_connecting_endpoint(
                     device::builtin(), {inner::make_socket_link(file_descriptor{ends[0]})}),
                 completion_depth);
  }

  task<> establish() {
    near->establish();
    inner::greeting_bytes greeting{};
    must(co_await far_socket->read_exactly(greeting));
    far.emplace(must(inner::make_accepting_endpoint(
                    device::builtin(), {inner::make_socket_link(far_socket->release())}, greeting)),
                16);
    far->establish();
    must(co_await near->established.wait());
  }

  std::optional<stream_socket> far_socket;
  std::optional<bare_end> near;
  std::optional<bare_end> far;
};

TASK_TEST_CASE("before it is connected, a queue pair takes receives up to its depth, and no send") {
  const bare_connection link;
  CHECK(link.near->write(0, 0) == EINVAL);
  std::array<ibv_recv_wr, bare_end::depth + 2> chain{};
  for (std::size_t i = 1; i < chain.size(); ++i) chain[i - 1].next = &chain[i];
  ibv_recv_wr* refused = nullptr;
  CHECK(ibv_post_recv(link.near->native, chain.data(), &refused) == ENOMEM);
  CHECK(refused == &chain[bare_end::depth]);
  co_return;
}

TASK_TEST_CASE("send slots are freed only when a later signalled completion is polled") {
  bare_connection link;
  co_await link.establish();
  bare_end& end = *link.near;
  end.arm();
  for (std::uint64_t id = 0; id < 4; ++id)
    CHECK(end.write(id, id == 2 ? IBV_SEND_SIGNALED : 0) == 0);
  co_await end.notified();
  CHECK(end.write(4, 0) == ENOMEM);

  REQUIRE(end.poll() == 1);
  CHECK(end.polled[0].wr_id == 2);
  for (std::uint64_t id = 4; id < 7; ++id) CHECK(end.write(id, 0) == 0);
  must(co_await sleep_for(5ms));
  CHECK(end.poll() == 0);
  CHECK(end.write(7, IBV_SEND_SIGNALED) == ENOMEM);
}

TASK_TEST_CASE("arming fires once, and only for a completion that comes after it") {
  bare_connection link;
  co_await link.establish();
  bare_end& end = *link.near;
  end.arm();
  CHECK(end.write(0, IBV_SEND_SIGNALED) == 0);
  co_await end.notified();
  CHECK(end.write(1, IBV_SEND_SIGNALED) == 0);
  CHECK(end.write(2, IBV_SEND_SIGNALED) == 0);
  int seen = 0;
  co_await eventually([&] { return (seen += end.poll()) == 3; });
  CHECK(end.take_event() == nullptr);

  end.arm();
  CHECK(end.write(3, IBV_SEND_SIGNALED) == 0);
  co_await end.notified();
  end.arm();
  CHECK(end.take_event() == nullptr);
}

TASK_TEST_CASE("a failure flushes unsignalled requests too, and poisons what is undefined") {
  bare_connection link;
  co_await link.establish();
  bare_end& end = *link.near;
  CHECK(end.write(1, 0, 12345) == 0);
  CHECK(end.write(2, 0) == 0);
  REQUIRE(end.poll() == 2);
  CHECK(end.polled[0].status == IBV_WC_LOC_PROT_ERR);
  CHECK(end.polled[1].status == IBV_WC_WR_FLUSH_ERR);
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK(end.polled[i].wr_id == i + 1);
    CHECK(end.polled[i].qp_num == end.native->qp_num);
    CHECK(end.polled[i].byte_len == 0xa5a5a5a5);
    CHECK(end.polled[i].wc_flags == 0xa5a5a5a5);
  }
}

TASK_TEST_CASE("a completion queue that overruns is finished") {
  bare_connection link{2};
  co_await link.establish();
  bare_end& end = *link.near;
  CHECK(end.write(0, 0, 12345) == 0);
  CHECK(end.write(1, 0) == 0);
  CHECK(end.write(2, 0) == 0);
  CHECK(end.poll() < 0);
  CHECK(end.poll() < 0);
}

TEST_CASE("the built-in device's remote keys can't be told from one another") {
  const std::vector<device> only(1, device::builtin());
  const protection_domain domain = must(protection_domain::create(only));
  std::set<std::uint32_t> steps;
  std::uint32_t last = 0;
  for (int i = 0; i < 32; ++i) {
    const std::uint32_t key = must(domain.allocate(8, any_access)).native_handle(only[0])->rkey;
    steps.insert(key - std::exchange(last, key));
  }
  CHECK(steps.size() > 30);
}

}  // namespace
}  // namespace adverb::test
