// Spends its time in the unwinder.
__attribute__((noipa)) void fail(int number) { throw number; }

int main()
{
    int caught = 0;
    for (int i = 0; i < 400000; i++)
        try {
            fail(i);
        } catch (int) {
            caught++;
        }
    return !caught;
}
