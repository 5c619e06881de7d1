#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <thread>

#include "builtin/completion_ring.hpp"
#include "builtin/soft_shared_queue.hpp"
#include "support/connection.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

/// A queue pair as a NIC has it, on the built-in device's queues: it flushes when the test says so,
/// loses what it holds when it is destroyed, and always has the same number.
class nic_endpoint final : public detail::endpoint {
 public:
  nic_endpoint(nic_endpoint*& self, duration patience)
      : endpoint({device::builtin(), detail::role::accepting, transport::rdma}),
        self_(self),
        patience_(patience) {
    self_ = this;
    context_.ops.post_send = [](ibv_qp* /*qp*/, ibv_send_wr* first, ibv_send_wr** /*refused*/) {
      posted_send = first->wr_id;
      return 0;
    };
  }
  ~nic_endpoint() override { self_ = nullptr; }

  void begin_message() {
    detail::builtin::soft_shared_queue::claim unused{
        .on_receive_posted = detail::callback<>::to<&nic_endpoint::begin_message>(this)};
    held_ = static_cast<detail::builtin::soft_shared_queue*>(pair_.srq)->take(unused);
  }
  [[nodiscard]] bool holds_receive() const noexcept { return held_.has_value(); }

  void end_message(ibv_wc_status status) {
    ibv_wc& completion = push(*pair_.recv_cq, std::exchange(held_, std::nullopt)->id, status);
    completion.opcode = IBV_WC_RECV;
    completion.byte_len = 1;
  }

  void announce_last_receive() {
    info.local_device.forward_event(
        {.element = {.qp = &pair_}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
  }

  bool flushes_sends = true;

 private:
  result<ibv_qp*> create_queue_pair(const detail::queue_pair_parents& parents,
                                    ibv_qp_init_attr& attributes,
                                    detail::endpoint_observer& observer) override {
    parents_ = parents;
    observer_ = &observer;
    posted_send.reset();
    pair_ = {.context = &context_,
             .qp_context = attributes.qp_context,
             .send_cq = attributes.send_cq,
             .recv_cq = attributes.recv_cq,
             .srq = attributes.srq,
             .qp_num = 7};
    return &pair_;
  }

  result<void> establish(const queue_pair_options& /*options*/,
                         std::span<const std::byte> /*private_data*/) override {
    observer_->on_established();
    return {};
  }

  void reject(std::span<const std::byte> /*private_data*/) noexcept override {}

  duration give_back_receives() noexcept override {
    if (posted_send && flushes_sends) push(*pair_.send_cq, *posted_send, IBV_WC_WR_FLUSH_ERR);
    return patience_;
  }

  ibv_wc& push(ibv_cq& queue, std::uint64_t id, ibv_wc_status status) {
    return static_cast<detail::builtin::completion_ring&>(queue).push(id, status, pair_.qp_num, {});
  }

  static inline std::optional<std::uint64_t> posted_send;

  nic_endpoint*& self_;
  duration patience_;
  detail::queue_pair_parents parents_;
  detail::endpoint_observer* observer_ = nullptr;
  ibv_context context_{};
  ibv_qp pair_{};
  std::optional<detail::builtin::soft_shared_queue::receive> held_;
};

/// A shared queue of one buffer, with one connection at a time.
struct queue_on_nic {
  task<queue_pair> join(duration patience = 1h) {
    REQUIRE(nic == nullptr);
    const detail::queue_pair_setup setup{{.receive_queue = &*queue}};
    queue_pair qp =
        must(detail::make_queue_pair(std::make_unique<nic_endpoint>(nic, patience), setup));
    must(co_await qp.establish());
    nic->begin_message();
    REQUIRE(nic->holds_receive());
    co_return qp;
  }

  /// Waits for the queue pair to be destroyed, and checks that the next one gets the buffer.
  task<> check_buffer_returns() {
    auto is_gone = [this] { return nic == nullptr; };
    co_await eventually(is_gone);
    co_await yield();
    const queue_pair next = co_await join();
  }

  nic_endpoint* nic = nullptr;
  device on = device::builtin();
  protection_domain domain = must(protection_domain::create({&on, 1}));
  std::optional<shared_receive_queue> queue =
      must(shared_receive_queue::create(domain, on, {.depth = 1}));
};

TASK_TEST_CASE("a queue pair stays until its late last-receive event, whichever thread reads it") {
  queue_on_nic shared;
  const rare_state_counts reached;
  queue_pair qp = co_await shared.join();
  qp.abort();
  must(co_await qp.wait_closed());
  CHECK(reached.of("paused for a flush") == 0);
  must(co_await sleep_for(20ms));
  REQUIRE(shared.nic != nullptr);
  shared.nic->end_message(IBV_WC_WR_FLUSH_ERR);
  std::jthread{[&] { shared.nic->announce_last_receive(); }}.join();
  co_await shared.check_buffer_returns();
}

TASK_TEST_CASE("a last-receive event that comes before the teardown is remembered") {
  queue_on_nic shared;
  queue_pair qp = co_await shared.join();
  shared.nic->end_message(IBV_WC_SUCCESS);
  must(co_await shared.queue->recv());
  shared.nic->announce_last_receive();
  must(co_await qp.wait_closed());
  CHECK(shared.nic == nullptr);
  co_await shared.check_buffer_returns();
}

TASK_TEST_CASE("a last-receive event that is on its way during the teardown is not missed") {
  queue_on_nic shared;
  queue_pair qp = co_await shared.join();
  shared.nic->end_message(IBV_WC_WR_FLUSH_ERR);
  shared.nic->announce_last_receive();
  qp.abort();
  co_await shared.check_buffer_returns();
}

TASK_TEST_CASE("a queue pair whose device sends no last-receive event goes in the end") {
  queue_on_nic shared;
  queue_pair qp = co_await shared.join(5ms);
  qp.abort();
  shared.nic->end_message(IBV_WC_WR_FLUSH_ERR);
  co_await shared.check_buffer_returns();
}

TASK_TEST_CASE("a message that completes as its connection leaves still names that connection") {
  queue_on_nic shared;
  queue_pair first = co_await shared.join();
  first.abort();
  shared.nic->end_message(IBV_WC_SUCCESS);
  shared.nic->announce_last_receive();
  std::optional<shared_receive> got = must(co_await shared.queue->recv());
  const std::uint64_t id = got->queue_pair_id;
  const std::uint32_t number = got->completion.queue_pair_number();
  CHECK(id == first.id());
  CHECK(number == first.number());

  got.reset();
  auto is_gone = [&] { return shared.nic == nullptr; };
  co_await eventually(is_gone);
  co_await yield();
  const queue_pair second = co_await shared.join();
  CHECK(id != second.id());
  CHECK(number != second.number());
}

TASK_TEST_CASE("a queue pair with a send in flight stays only once the device has stopped") {
  for (const bool flushes : {true, false}) {
    queue_on_nic shared;
    queue_pair qp = co_await shared.join();
    shared.nic->flushes_sends = flushes;
    const region memory = must(shared.domain.allocate(kib));
    const rare_state_counts reached;
    std::function<void()> abort = [&] { qp.abort(); };
    must_fail(co_await interrupted(as_task(qp.send(memory)), abort), errc::closed);
    CHECK((shared.nic != nullptr) == flushes);
    CHECK((reached.of("paused for a flush") == 0) == flushes);
  }
}

TEST_CASE("a queue pair that is leaving goes with its shared queue, or with its reactor") {
  for (const bool reactor_first : {false, true}) {
    std::optional<reactor> home{std::in_place};
    queue_on_nic shared;
    home->run(shared.join()).abort();
    CHECK(shared.nic != nullptr);
    if (reactor_first) {
      home.reset();
    } else {
      shared.queue.reset();
    }
    CHECK(shared.nic == nullptr);
  }
}

}  // namespace
}  // namespace adverb::test
