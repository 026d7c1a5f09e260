import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table("notes", sa.Column("id", sa.Integer, primary_key=True))
    op.add_column("notes", sa.Column("text", sa.String(9), index=True))
    op.alter_column("notes", "text", type_=sa.Text)


def downgrade() -> None:
    op.drop_index("ix_notes_text")
    op.drop_column("notes", "text")
    op.drop_table("notes")
