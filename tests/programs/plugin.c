/* A library whose one function has a frame of FRAME_BYTES. Its builds differ in nothing else. */
void relay(void (*next)(void))
{
	volatile char room[FRAME_BYTES];
	room[0] = 0;
	next();
	room[1] = room[0];
}
