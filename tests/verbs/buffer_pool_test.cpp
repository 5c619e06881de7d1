#include "support/connection.hpp"
#include "support/device_tap.hpp"

namespace adverb::test {
namespace {

buffer_pool pool_of(std::uint32_t capacity, const protection_domain& domain) {
  return must(buffer_pool::create(
      domain, {.buffer_size = 1000, .capacity = capacity, .allowed = access::read_target}));
}

CONFORMANCE_CASE("a pool lends aligned buffers that do not overlap, up to its capacity") {
  const protection_domain domain = must(protection_domain::create());
  buffer_pool pool =
      must(buffer_pool::create(domain, {.buffer_size = 100, .capacity = 5, .alignment = 256}));
  std::vector<pooled_buffer> lent;
  for (std::uint32_t i = 0; i < 5; ++i) {
    CHECK(pool.available() == 5 - i);
    lent.push_back(must(co_await pool.acquire()));
    CHECK(lent[i].size() == 100);
    CHECK(lent[i].slice(0, 0).address() % 256 == 0);
    fill(lent[i].bytes(), i);
  }
  CHECK_FALSE(pool.try_acquire().has_value());
  for (std::size_t i = 0; i < 5; ++i) CHECK(holds(lent[i].bytes(), i));
  lent.clear();
  CHECK(pool.available() == 5);
}

PLAIN_CONFORMANCE_CASE("a pool that makes no sense is refused") {
  const protection_domain domain = must(protection_domain::create());
  must_fail(buffer_pool::create(domain, {.buffer_size = 0}), errc::invalid_argument);
  must_fail(buffer_pool::create(domain, {.capacity = 0}), errc::invalid_argument);
  for (const std::uint32_t alignment : {0U, 48U, 8192U}) {
    must_fail(buffer_pool::create(domain, {.alignment = alignment}), errc::invalid_argument);
  }
  for (const std::uint64_t size : {std::uint64_t{1} << 60U, ~std::uint64_t{0}}) {
    must_fail(buffer_pool::create(domain, {.buffer_size = size}), errc::too_large);
  }
}

CONFORMANCE_CASE("an empty pool serves its waiters in order, and one that gives up takes nothing") {
  buffer_pool pool = pool_of(1, must(protection_domain::create()));
  std::optional<pooled_buffer> only = pool.try_acquire();
  must_fail(co_await with_timeout(1ms, pool.acquire()), errc::timed_out);

  std::string order;
  auto borrow = [&](char name) -> task<> {
    const pooled_buffer buffer = must(co_await pool.acquire());
    order += name;
  };
  auto give_back = [&]() -> task<> {
    only.reset();
    CHECK_FALSE(pool.try_acquire().has_value());
    co_return;
  };
  co_await when_all(borrow('a'), borrow('b'), give_back(), borrow('c'));
  CHECK(order == "abc");
  CHECK(pool.available() == 1);
}

CONFORMANCE_CASE("destroying a pool fails its waiters, and leaves its buffers usable") {
  connection link = co_await connected();
  std::optional<buffer_pool> pool = pool_of(1, link.client.domain());
  const pooled_buffer buffer = pool->try_acquire().value();
  auto destroy = [&]() -> task<> {
    pool.reset();
    co_return;
  };
  auto both = co_await when_all(pool->acquire(), destroy());
  must_fail(std::get<0>(both), errc::closed);
  fill(link.target.bytes(), 1);
  must(co_await link.client.read(buffer, link.remote.slice(0, 1000)));
  CHECK(holds(buffer.bytes(), 1));
}

CONFORMANCE_CASE("a buffer is not recycled while an operation is on it") {
  connection link = co_await connected();
  buffer_pool pool = pool_of(1, link.client.domain());
  std::optional<pooled_buffer> buffer = pool.try_acquire();
  device_tap tap{link.client};
  tap.hold_completions();
  std::function<void()> let_go = [&] {
    buffer.reset();
    CHECK(pool.available() == 0);
    tap.release_all();
  };
  task<outcome> read = as_task(link.client.read(buffer->slice(8, 8), link.remote.slice(0, 8)));
  must(co_await interrupted(std::move(read), let_go));
  CHECK(pool.available() == 1);
}

CONFORMANCE_CASE("a prepared request holds its buffer until it names another, or goes") {
  connection link = co_await connected();
  buffer_pool pool = pool_of(2, link.client.domain());
  std::optional<send_request> write =
      link.client.prepare_write(pool.try_acquire().value(), link.remote);
  must(co_await write->execute());
  CHECK(pool.available() == 1);
  (*write)[0].sge(0).set(pool.try_acquire().value());
  CHECK(pool.available() == 1);
  (*write)[0].sge(0).set(link.local);
  CHECK(pool.available() == 2);
  (*write)[0].sge(0).set(pool.try_acquire().value());
  write.reset();
  CHECK(pool.available() == 2);
}

}  // namespace
}  // namespace adverb::test
