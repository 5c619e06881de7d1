#include "kv/resp_link.hpp"
#include "kv/valkey_stream.hpp"

namespace kv {
namespace {

class rdma_link final : public resp_link {
 public:
  explicit rdma_link(adverb::connection_request request) : request_(std::move(request)) {}

  adverb::task<adverb::result<void>> serve_on(const adverb::mailbox& core,
                                              const answerer& answer) override {
    const auto accept = [&] { return accept_and_answer(answer); };
    auto race = adverb::when_any(adverb::run_on(core, accept), dropped_.wait());
    const auto ended = co_await race;
    const adverb::result<void>& outcome = std::get<0>(ended.results);
    if (dropped_.is_set() || outcome == adverb::errc::disconnected) co_return {};
    co_return outcome;
  }

  adverb::task<adverb::result<std::size_t>> read_some(std::span<std::byte> into) override {
    return stream_->read_some(into);
  }
  adverb::task<adverb::result<void>> write_all(std::span<const std::byte> bytes) override {
    return stream_->write_all(bytes);
  }
  [[nodiscard]] std::string peer_name() const override { return request_.peer_address(); }

  [[nodiscard]] adverb::duration since_last_sent() const noexcept override {
    return adverb::now() - traffic_.last_sent.load();
  }
  [[nodiscard]] adverb::duration since_last_received() const noexcept override {
    return adverb::now() - traffic_.last_received.load();
  }
  [[nodiscard]] bool has_unsent_output() const noexcept override {
    return traffic_.is_waiting_to_send;
  }
  [[nodiscard]] bool has_unread_input() const noexcept override {
    return traffic_.has_unread_input;
  }
  [[nodiscard]] bool has_gone() const noexcept override { return traffic_.has_ended; }
  void drop() noexcept override { dropped_.set(); }

 private:
  adverb::task<adverb::result<void>> accept_and_answer(const answerer& answer) {
    const adverb::queue_pair_options options = valkey_stream::options(&request_.device());
    ADVERB_CO_TRY(adverb::queue_pair connection, co_await request_.prepare_async(options));
    const valkey_stream::user use = [&](valkey_stream& made) -> adverb::task<adverb::result<void>> {
      stream_ = &made;
      co_await answer();
      co_return {};
    };
    auto running =
        valkey_stream::run(std::move(connection), valkey_stream::role::server, traffic_, use);
    co_return co_await running;
  }

  adverb::connection_request request_;
  valkey_stream* stream_ = nullptr;  ///< Valid while `answer` runs.
  valkey_traffic traffic_;
  adverb::event dropped_;
};

}  // namespace

std::unique_ptr<resp_link> make_rdma_link(adverb::connection_request request) {
  return std::make_unique<rdma_link>(std::move(request));
}

}  // namespace kv
