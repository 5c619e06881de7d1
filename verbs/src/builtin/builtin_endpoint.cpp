#include <adverb/verbs/internal/builtin_endpoint.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <cerrno>
#include <optional>

#include "builtin_driver.hpp"
#include "soft_queue_pair.hpp"
#include "wire.hpp"

namespace adverb::detail {
namespace {

using builtin::greeting;

/// The exchange of greetings, after which the link is the queue pair's.
class builtin_endpoint final : public endpoint {
 public:
  builtin_endpoint(device on, link_ends ends, std::optional<greeting> request) noexcept
      : endpoint({std::move(on), request ? role::accepting : role::connecting, ends.way,
                  std::move(ends.local_address), std::move(ends.peer_address)}),
        link_(std::move(ends.link)),
        request_(std::move(request)) {
    if (request_) info.peer_private_data = std::move(request_->private_data);
  }

  ~builtin_endpoint() override { reject_if_unanswered(); }

  result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents, ibv_qp_init_attr& attributes,
                                    endpoint_observer& observer) override {
    if (attributes.cap.max_inline_data > builtin::max_inline_bytes) {
      return error::from_errno(EINVAL, "create a queue pair");
    }
    auto& device = static_cast<builtin::builtin_driver&>(driver::of(info.local_device));
    attributes.cap = device.grant(attributes.cap);
    observer_ = &observer;
    pair_ =
        std::make_unique<builtin::soft_queue_pair>(device, parents, attributes, *link_, observer);
    return pair_.get();
  }

  result<void> establish(const queue_pair_options& options,
                         std::span<const std::byte> private_data) override {
    if (request_ && link_->hung_up()) {
      return error{errc::disconnected}.with_cause("the peer left during the handshake");
    }
    if (options.type_of_service) link_->set_type_of_service(*options.type_of_service);
    link_->start(callback<>::to<&builtin_endpoint::on_link_ready>(this));
    pair_->greet({.kind = request_ ? greeting_kind::accept : greeting_kind::connect,
                  .rnr_retry = options.rnr_retry,
                  .outgoing_reads = options.outgoing_reads,
                  .incoming_reads = options.incoming_reads,
                  .private_data = {private_data.begin(), private_data.end()}});
    if (std::optional<greeting> request = std::exchange(request_, std::nullopt)) {
      finish(std::move(*request));
    }
    return {};
  }

  void reject(std::span<const std::byte> private_data) noexcept override {
    if (!std::exchange(request_, std::nullopt)) return;
    write_greeting(*link_, rejection_greeting(private_data));
  }

  [[nodiscard]] link_progress progress() const noexcept override {
    return pair_ ? pair_->progress() : link_progress{};
  }

  [[nodiscard]] byte_link* link() const noexcept override { return link_.get(); }

 private:
  void on_link_ready() noexcept {
    if (answer_size_ < answer_.size() && info.side == role::connecting) {
      if (const result<void> read = read_answer(); !read)
        return observer_->on_failure(read.error());
    }
    pair_->on_link_ready();
  }

  result<void> read_answer() noexcept try {
    const result<bool> complete = read_greeting(*link_, answer_, answer_size_);
    if (!complete) return complete.error();
    if (!*complete) return {};

    result<greeting> answer = greeting::decode(answer_);
    if (!answer) return answer.error();
    if (answer->kind == greeting_kind::reject) {
      return explain_rejection_data(answer->private_data);
    }
    if (answer->kind != greeting_kind::accept) {
      return error{errc::protocol_violation}.with_cause("the peer is not a listener");
    }
    info.peer_private_data = answer->private_data;
    finish(std::move(*answer));
    return {};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }

  void finish(greeting peer) {
    pair_->start(std::move(peer));
    observer_->on_established();
  }

  std::unique_ptr<byte_link> link_;
  std::optional<greeting> request_;  ///< Until it is answered.
  greeting_bytes answer_{};
  std::size_t answer_size_ = 0;
  endpoint_observer* observer_ = nullptr;
  std::unique_ptr<builtin::soft_queue_pair> pair_;
};

}  // namespace

result<bool> read_greeting(byte_link& link, greeting_bytes& wire, std::size_t& size) {
  while (size < wire.size() && could_be_greeting(std::span{wire}.first(size))) {
    iovec rest{&wire[size], wire.size() - size};
    const result<std::size_t> count = link.read({&rest, 1});
    if (!count) return count.error();
    if (*count == 0) return false;
    size += *count;
  }
  return true;
}

void write_greeting(byte_link& link, greeting_bytes wire) noexcept {
  iovec vector{wire.data(), wire.size()};
  // If the link has failed, nobody listens.
  static_cast<void>(link.write({&vector, 1}));
}

std::unique_ptr<endpoint> make_connecting_endpoint(const device& on, link_ends ends) {
  return std::make_unique<builtin_endpoint>(on, std::move(ends), std::nullopt);
}

result<std::unique_ptr<endpoint>> make_accepting_endpoint(const device& on, link_ends&& ends,
                                                          const greeting_bytes& request) {
  result<greeting> decoded = greeting::decode(request);
  if (decoded == errc::unsupported) {
    // Our answer tells a peer of another version which one is spoken here.
    builtin_endpoint{on, std::move(ends), greeting{}}.reject({});
    return decoded.error();
  }
  if (!decoded) return decoded.error();
  if (decoded->kind != greeting_kind::connect) {
    return error{errc::protocol_violation}.with_cause("the peer did not ask to connect");
  }
  return std::make_unique<builtin_endpoint>(on, std::move(ends), std::move(*decoded));
}

}  // namespace adverb::detail
