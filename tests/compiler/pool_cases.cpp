// Each case takes a matrix to a site. Its name says how many of its blocks the pool must give.
// A template has one body for each of its types, so cases that must not meet use different ones.
#include <memory>
#include <new>
#include <sstream>
#include <vector>

#include "pool_prelude.h"

template <int> struct Cell {
    double value;
};

template <class T> void square(T &cells) {
    SITE(&cells[0].value);
}

struct alignas(64) Line {
    double value;
};

struct Counted {
    static inline int destroyed;
    double value;
    ~Counted() {
        destroyed++;
    }
};

class Matrix {
  public:
    explicit Matrix(size_t count);
    ~Matrix();
    double *data;
};

Matrix::Matrix(size_t count) : data(new double[count]) {
}

Matrix::~Matrix() {
    delete[] data;
}

// Like a vector intrinsic, it is static and keeps nothing.
static double *allocate() {
    return static_cast<double *>(malloc(BIG));
}

inline double *shared_new() {
    return allocate();
}

// The linker may take this function, and so this variable, from another file.
static double *cache;

static void put(double *m) {
    cache = m;
}

inline void shared_put(double *m) {
    put(m);
}

struct Base {
    virtual void take(double *m) = 0;
};

struct Taker : Base {
    void take(double *m) override {
        delete[] m;
    }
};

extern "C" {

CASE(2_new_and_delete) {
    double *a = new double[BIG / 8](), *b = new (std::nothrow) double[BIG / 8];
    assert(a[2] == 0);
    SITE(a);
    SITE(b);
    delete[] a;
    delete[] b;
}

CASE(1_new_of_one_object) {
    struct Fixed {
        double data[BIG / 8];
    } *m = new Fixed;
    SITE(m->data);
    delete m;
}

CASE(1_aligned_new) {
    Line *m = new Line[BIG / 64];
    square(m);
    delete[] m;
}

CASE(1_new_with_destructors) {
    Counted *m = new Counted[BIG / 8];
    square(m);
    delete[] m;
    assert(Counted::destroyed == BIG / 8);
}

CASE(1_unique_ptr) {
    auto m = std::make_unique<Cell<0>[]>(BIG / 8);
    square(m);
}

CASE(3_vector_that_grows_and_is_copied) {
    std::vector<double> m(BIG / 8);
    SITE(m.data());
    m.push_back(1);
    std::vector<double> copy = m;
    assert(copy[1] == 9 && copy.back() == 1);
    echo((void *)m.size());
}

CASE(2_vector_of_layers) {
    struct Layer {
        size_t width;
        std::vector<Cell<3>> weights;
    };
    std::vector<Layer> layers;
    for (int i = 0; i < 2; i++)
        layers.push_back({1, std::vector<Cell<3>>(BIG / 8)});
    for (Layer &layer : layers) {
        square(layer.weights);
        echo((void *)layer.width);
    }
}

CASE(1_class_that_other_files_may_use) {
    Matrix m(BIG / 8);
    SITE(m.data);
}

CASE(1_from_an_inline_function_that_calls_a_static_one) {
    double *m = shared_new();
    SITE(m);
    free(m);
    free_result(shared_new);
}

CASE(1_read_from_and_written_to_a_stream) {
    std::stringstream stream("5 ");
    double *m = new double[BIG / 8];
    SITE(m);
    stream >> m[2];
    stream.write(reinterpret_cast<char *>(m + 1), 16);
    stream.seekg(0);
    stream.read(reinterpret_cast<char *>(m + 3), 16);
    assert(m[3] == 9 && m[4] == 5);
    delete[] m;
}

CASE(1_freed_by_unwinding) {
    try {
        std::vector<Cell<1>> m(BIG / 8);
        square(m);
        throw 1;
    } catch (int) {
    }
}

CASE(0_new_that_throws) {
    volatile size_t huge = SIZE_MAX / 16;
    double *m;
    try {
        m = new double[huge + 1];
    } catch (const std::bad_alloc &) {
        m = new double[2];
    }
    SITE(m);
    delete[] m;
}

CASE(0_operator_new_called_by_name) {
    auto *m = static_cast<double *>(operator new(BIG));
    SITE(m);
    operator delete(m);
}

CASE(0_vector_whose_address_escapes) {
    std::vector<Cell<2>> m(BIG / 8);
    square(m);
    static_cast<decltype(m) *>(echo(&m))->resize(BIG);
}

CASE(0_to_an_inline_function_that_reaches_a_static_variable) {
    double *m = new double[BIG / 8];
    SITE(m);
    shared_put(m);
    delete[] cache;
}

CASE(0_written_to_a_stream) {
    std::stringstream stream;
    double *m = new double[BIG / 8], *again;
    SITE(m);
    stream.write(reinterpret_cast<char *>(&m), 8);
    stream.read(reinterpret_cast<char *>(&again), 8);
    delete[] again;
}

CASE(0_thrown) {
    try {
        double *m = new double[BIG / 8];
        SITE(m);
        throw m;
    } catch (double *m) {
        delete[] m;
    }
}

CASE(0_to_a_virtual_function) {
    Taker taker;
    double *m = new double[BIG / 8];
    SITE(m);
    static_cast<Base *>(echo(&taker))->take(m);
}
}
