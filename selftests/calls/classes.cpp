// SPDX-License-Identifier: GPL-2.0
// C++ functions that a compiler gives several symbols, which call one another.
#include <coroutine>

#include "tally.h"

// Keeps a compiler from seeing which class an object has.
template <typename T>
static T *hidden(T *object)
{
	T *volatile copy = object;
	return copy;
}

static long leaf_calls, small_calls, node_calls, built_calls, area_calls, tiny_calls, copy_calls,
	resumable_calls, advance_calls, write_calls;

struct Named {
	virtual ~Named() = default;
	long name = 0;
};

struct Shape {
	virtual ~Shape() = default;
	virtual long area() = 0;
	virtual long tiny() = 0;
	virtual Shape *copy() = 0;
};

// A call through its second base goes through a thunk.
struct Leaf : Named, Shape {
	NOINLINE ~Leaf() override;
	NOINLINE long area() override;
	long tiny() override;
	NOINLINE Leaf *copy() override;
};

Leaf::~Leaf()
{
	TALLY(leaf);
}

long Leaf::area()
{
	return TALLY(area);
}

long Leaf::tiny()
{
	return TALLY(tiny);
}

Leaf *Leaf::copy()
{
	TALLY(copy);
	return this;
}

// Its deleting destructor has the other one inlined.
struct Small {
	virtual ~Small();
};

Small::~Small()
{
	TALLY(small);
}

struct Node {
	NOINLINE virtual ~Node();
	Node *next = nullptr;
};

Node::~Node()
{
	TALLY(node);
	delete next;
}

struct Built : virtual Named {
	NOINLINE Built();
};

Built::Built()
{
	TALLY(built);
}

struct Derived : Built {};

struct Task {
	struct promise_type {
		Task get_return_object() { return {Handle::from_promise(*this)}; }
		std::suspend_always initial_suspend() { return {}; }
		std::suspend_always final_suspend() noexcept { return {}; }
		void return_void() {}
		void unhandled_exception() {}
	};
	using Handle = std::coroutine_handle<promise_type>;

	Handle handle;
};

Task resumable(int pauses)
{
	for (int pause = 0; pause < pauses; pause++)
		co_await std::suspend_always();
}

Task (*volatile start)(int) = resumable;

namespace plant::stage {

// The C library has functions of these names too, and the program calls neither.
NOINLINE void advance()
{
	TALLY(advance);
}

NOINLINE void write(long)
{
	TALLY(write);
}

} // namespace plant::stage

int main()
{
	for (int i = 0; i < 10; i++) {
		Shape *shape = hidden<Shape>(new Leaf);
		Leaf *leaf = hidden(new Leaf);
		shape->area(), shape->tiny(), shape->copy();
		leaf->area(), leaf->tiny(), leaf->copy();
		delete shape;
		delete leaf;
		delete hidden(new Small);

		Node *list = new Node;
		list->next = hidden(new Node);
		delete hidden(list);
		delete hidden(new Built);
		delete hidden(new Derived);

		TALLY(resumable);
		const Task::Handle task = start(3).handle;
		while (!task.done())
			task.resume();
		task.destroy();
		plant::stage::advance();
		plant::stage::write(i);
	}
	printf("Leaf::~Leaf %ld\nSmall::~Small %ld\nNode::~Node %ld\nBuilt::Built %ld\n",
	       leaf_calls, small_calls, node_calls, built_calls);
	printf("Leaf::area %ld\nLeaf::tiny %ld\nLeaf::copy %ld\nstage::write %ld\n", area_calls,
	       tiny_calls, copy_calls, write_calls);
	REPORT(resumable), REPORT(advance);
}
