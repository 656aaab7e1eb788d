// Links the unwinder, and has a catcher.
__attribute__((noipa)) void fail(int number) { throw number; }

int main()
{
    int caught = 0;
    for (int i = 0; i < 10; i++)
        try {
            fail(i);
        } catch (int) {
            caught++;
        }
    return !caught;
}
