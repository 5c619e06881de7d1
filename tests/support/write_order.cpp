#include "support/write_order.hpp"

namespace adverb::test {
namespace {

class large_write {
 public:
  large_write(channel_pair& link, std::size_t size)
      : link_(link),
        source_(must(link.client.domain().allocate(size))),
        small_(must(link.client.domain().allocate(tail_bytes, any_access))),
        target_(must(link.server.domain().allocate(size, any_access))),
        remote_(must(link.server.describe(target_))),
        tail_(remote_.slice(size - tail_bytes, tail_bytes)) {}

  task<> run_before(task<> (large_write::*later)()) {
    fill(source_.bytes(), ++seed_);
    auto both = when_all(link_.client.write(source_, remote_), (this->*later)());
    const auto [written, checked] = co_await both;
    must(written);
  }

  task<> a_message() {
    auto receive = [this]() -> task<> {
      co_await expect_pattern(link_.server, 10, 1);
      CHECK_MESSAGE(holds(target_.bytes(), seed_), "a message overtook a WRITE");
    };
    auto both = when_all(send_pattern(link_.client, 10, 1), receive());
    co_await both;
  }

  task<> a_small_write() {
    fill(small_.bytes(), 1000);
    must(co_await link_.client.write(small_, tail_));
    must(co_await link_.client.flush(remote_));
    CHECK(holds(target_.bytes().first(target_.size() - tail_bytes), seed_));
    CHECK_MESSAGE(holds(target_.bytes().last(tail_bytes), 1000), "a WRITE overtook a WRITE");
  }

  task<> a_read() {
    must(co_await link_.client.read(small_, tail_));
    CHECK_MESSAGE(same(small_.bytes(), source_.bytes().last(tail_bytes)),
                  "a READ overtook a WRITE");
  }

  task<> a_flush() {
    must(co_await link_.client.flush(remote_));
    CHECK_MESSAGE(holds(target_.bytes(), seed_), "a flush overtook a WRITE");
  }

 private:
  static constexpr std::size_t tail_bytes = 64;

  channel_pair& link_;
  region source_;
  region small_;
  region target_;
  remote_slice remote_;
  remote_slice tail_;
  std::size_t seed_ = 0;
};

}  // namespace

task<> check_order_behind_a_write(channel_pair& link, std::size_t size) {
  large_write write{link, size};
  co_await write.run_before(&large_write::a_message);
  co_await write.run_before(&large_write::a_small_write);
  co_await write.run_before(&large_write::a_read);
  co_await write.run_before(&large_write::a_flush);
}

}  // namespace adverb::test
