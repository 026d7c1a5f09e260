"""`suite` makes, uses and drops its own tables. `drop` drops all that it finds."""

import sys

from sqlalchemy import Enum, ForeignKey, MetaData, create_engine, delete, select, update
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Book(Base):
    __tablename__ = "books"
    id: Mapped[int] = mapped_column(primary_key=True)
    shelf_id: Mapped[int] = mapped_column(ForeignKey("shelves.id"))
    state: Mapped[str] = mapped_column(Enum("new", "read", name="book_state"))


class Shelf(Base):
    __tablename__ = "shelves"
    id: Mapped[int] = mapped_column(primary_key=True)
    books: Mapped[list[Book]] = relationship(cascade="all, delete")


engine = create_engine("postgresql+psycopg://")
if sys.argv[1] == "drop":
    found = MetaData()
    found.reflect(engine, only=["orders"])
    found.drop_all(engine)
else:
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add_all(Shelf(books=[Book(state="new"), Book(state="new")]) for _ in range(3))
        session.delete(session.scalars(select(Shelf).with_for_update()).first())
        session.execute(update(Book).values(state="read"))
        print(session.scalars(select(Book.state)).all())
        session.execute(delete(Book))
    Base.metadata.drop_all(engine)
